# @package _global_
# Slurm arrays. A job that is preempted or times out is requeued, and resumes.
defaults:
  - override /hydra/launcher: submitit_slurm

hydra:
  launcher:
    _target_: hydra_plugins.sd_repro_launcher.BatchLauncher
    name: spectral-dropout
    timeout_min: 1440
    max_num_timeout: 100
    gpus_per_node: 1
    cpus_per_task: 4
    mem_gb: 16
    additional_parameters: {requeue: true}
