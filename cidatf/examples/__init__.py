"""The example store: what a lineage has been shown, kept apart from its models."""
