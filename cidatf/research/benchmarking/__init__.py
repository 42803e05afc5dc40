"""Tasks × methods × seeds: their plan, their runs, and their tables and plots."""
