defaults:
  - spectral
  - _self_

name: no_transform
_target_: sd_repro.experiments.regularizers.NoTransform
meta:
  label: No transform
  fixed: [transform] # the class replaces it
