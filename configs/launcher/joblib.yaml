# @package _global_
# Several processes on this machine: `jobs_per_gpu` for each GPU, or else `workers`.
defaults:
  - override /hydra/launcher: joblib

hydra:
  launcher:
    _target_: hydra_plugins.sd_repro_launcher.BatchLauncher
