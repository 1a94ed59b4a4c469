"""The state and the numbers of the lab. Nothing here knows of a browser."""
