"""Samplers, their starting points, and measures of how well they mix."""
