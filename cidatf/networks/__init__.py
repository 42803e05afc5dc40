"""The Keras parts: backbones, encoders, heads and discriminators."""
