defaults:
  - dropout
  - _self_

name: gaussian_dropout
_target_: spectral_dropout.GaussianDropout # the variance of dropout with the same p
meta:
  label: Gaussian dropout
