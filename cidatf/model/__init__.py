"""A model, its folder, and the readers of earlier formats."""
