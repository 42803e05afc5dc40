"""Reads and checks all that a run learns from, before training starts."""
