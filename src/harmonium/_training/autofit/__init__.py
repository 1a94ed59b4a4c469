"""The search among models."""
