"""Kinds of unit: one file for each, all answering the same few questions."""
