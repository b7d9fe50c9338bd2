# @package _global_
# For sd-train: search spectral dropout's settings by validation error. It needs the optuna extra.
defaults:
  - override /hydra/sweeper: optuna

split: val
hydra:
  mode: MULTIRUN
  sweeper:
    direction: minimize
    n_trials: 16
    n_jobs: 8
    sampler:
      seed: 0
    params:
      lr: tag(log, interval(0.005, 0.12))
      regularizer.p: interval(0.0, 0.8)
      regularizer.eta: interval(0.1, 1.0)
