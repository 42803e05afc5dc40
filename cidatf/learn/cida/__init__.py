"""Class-Incremental Domain Adaptation (Kundu et al., ECCV 2020)."""
