"""The matrix between two layers, or within one: dense or sparse, behind one interface."""
