# @package _global_
# CIFAR-10 with the usual augmentation: flips, and crops from a border of 4 pixels.
defaults:
  - override /dataset: cifar10

augment:
  flip: true
  crop: 4
