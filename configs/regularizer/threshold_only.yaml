defaults:
  - spectral
  - _self_

name: threshold_only
p: 0.0
meta:
  label: Threshold alone
  fixed: [p]
