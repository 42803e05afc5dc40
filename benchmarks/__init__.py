"""The measurements behind docs/speed.md and docs/without_labels.md."""
