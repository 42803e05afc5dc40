"""Baselines, the papers' tables and the tuner. Only those who ask for them import them."""
