"""Supervised training of a network that starts from a model."""
