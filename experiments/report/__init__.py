"""Rendering outputs, judging the claims of the paper, and summarizing sweeps."""
