defaults:
  - spectral
  - _self_

name: random_basis
_target_: sd_repro.experiments.regularizers.RandomBasis
meta:
  label: Random orthogonal basis
  fixed: [transform] # the class replaces it
