"""Files: tables of rows, and models."""
