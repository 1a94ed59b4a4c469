"""The Triton backend. It computes in float32, and sums log weights in float64.

Nothing in it reads a value back from the device once an engine exists.
"""
