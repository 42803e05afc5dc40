"""The Keras parts of a classifier."""
