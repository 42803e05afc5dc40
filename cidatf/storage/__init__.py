"""Model folders, run folders and serving exports."""
