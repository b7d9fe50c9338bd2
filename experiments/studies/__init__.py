"""A study asks a `Lab` for the cells that it needs, and turns their records into an `Output`."""
