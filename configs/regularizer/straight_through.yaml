defaults:
  - spectral
  - _self_

name: straight_through
gradient: straight_through
meta:
  label: Straight-through gradient
  fixed: [gradient]
