"""From features, probabilities and a few labels to pseudo-labels. Imports no TensorFlow."""
