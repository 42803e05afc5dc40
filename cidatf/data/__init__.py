"""One `Domain` type, its readers, decoding and augmentation."""
