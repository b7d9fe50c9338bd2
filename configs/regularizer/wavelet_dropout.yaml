defaults:
  - dropout
  - _self_

name: wavelet_dropout
_target_: spectral_dropout.WaveletDropout
p: 0.2
meta:
  label: Spectral wavelet dropout
