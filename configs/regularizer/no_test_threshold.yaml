defaults:
  - spectral
  - _self_

name: no_test_threshold
_target_: sd_repro.experiments.regularizers.NoTestThreshold
meta:
  label: Threshold off at test time
