"""The commands, and all that composes configs with Hydra."""
