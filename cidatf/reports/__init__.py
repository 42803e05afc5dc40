"""The pages and plots that a run writes."""
