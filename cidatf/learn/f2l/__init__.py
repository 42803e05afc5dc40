"""Forget to Learn (Hassan and Lee), and the single-encoder methods it is compared with."""
