# @package _global_
# For `make demo`: so few digits that LeNet fits them all within seconds, unless it is regularized.
defaults:
  - override /dataset: mnist5k
  - override /profile: short

dataset:
  train_fraction: 0.125
batch_size: 50
epochs: 30
quiet: true
