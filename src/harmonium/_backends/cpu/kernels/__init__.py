"""Numba kernels: arrays and integers in, nothing about models."""
