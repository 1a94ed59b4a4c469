"""The interactive lab. `experiments` holds its state and numbers, and `pages` draws them."""
