"""Writes that are whole or absent, and that replace only what cidatf wrote."""
