"""Encoders, heads, Gaussian prototypes, and the classifier that every method yields."""
