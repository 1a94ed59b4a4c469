"""The seam between the algorithms and the code that runs them."""
