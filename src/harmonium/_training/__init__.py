"""Objectives, the centred optimiser, and the one loop that joins them."""
