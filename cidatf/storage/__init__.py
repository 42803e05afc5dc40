"""Model folders, run folders and the cache."""
