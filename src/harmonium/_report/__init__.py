"""One HTML file that answers whether a model is any good."""
