# @package _global_
# The jobs run in this process.
defaults:
  - override /hydra/launcher: batch
