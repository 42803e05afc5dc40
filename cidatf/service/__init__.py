"""The serving folder. No other code writes there."""
