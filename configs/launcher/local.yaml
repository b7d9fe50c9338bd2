# @package _global_
# submitit's local executor: a rehearsal for Slurm, with a process for each job.
defaults:
  - override /hydra/launcher: submitit_local

hydra:
  launcher:
    _target_: hydra_plugins.sd_repro_launcher.BatchLauncher
    timeout_min: 525600
