"""The layered machine, its energy, and the models that are built on it."""
