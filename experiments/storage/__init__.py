"""Records, checkpoints and the code version that identifies them."""
