"""Hydra configs, found as `pkg://sd_repro.configs`."""
