# @package _global_
# For sd-train: the four regularizers of the paper over three seeds, on the validation split.
split: val
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      regularizer: none,dropout,dropconnect,spectral
      seed: 0,1,2
