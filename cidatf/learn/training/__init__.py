"""The round robin, its stages and strategy, and the losses that the methods share."""
