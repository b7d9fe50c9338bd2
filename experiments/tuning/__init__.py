"""Search spaces, the proposal and selection of trials, and tuned.yaml."""
