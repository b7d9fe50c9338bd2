"""Building and training one network. Nothing here writes a file."""
