"""What CIDA, F2L and discovery all do with a new domain: gather the evidence for its labels."""
