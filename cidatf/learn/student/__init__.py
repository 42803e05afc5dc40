"""A small model that learns to answer as a large one does."""
