"""Models in the formats that are served."""
