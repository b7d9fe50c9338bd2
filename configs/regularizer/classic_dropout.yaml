defaults:
  - dropout
  - _self_

name: classic_dropout
_target_: spectral_dropout.ClassicDropout
meta:
  label: Classic dropout
