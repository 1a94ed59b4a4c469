"""Rows as users hold them, and batches of them."""
