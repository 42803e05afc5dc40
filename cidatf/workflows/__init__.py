"""Whole jobs: read, train, score, save."""
