"""The evidence about a model, with and without labels, and the verdict on it."""
