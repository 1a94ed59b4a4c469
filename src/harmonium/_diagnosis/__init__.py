"""Judging a model: its fit, its mixing, and whether it copies its rows."""
