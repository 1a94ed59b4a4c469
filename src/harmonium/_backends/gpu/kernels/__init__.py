"""Triton kernels: tensors and integers in, nothing about models.

A row of states holds all the layers of one chain. Rows and layers are padded to whole tiles, so
most loads check no bounds. Padding may hold any finite value, as its weights are zero. An argument
that is None, such as a base or a clamp, is compiled away.
"""
