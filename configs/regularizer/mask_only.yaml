name: mask_only
_target_: spectral_dropout.SpectralDropout
p: 0.2
eta: 1.0 # everything passes the threshold
transform: hyper2d
meta:
  label: Random mask alone, in the DCT domain
  family: spectral
  fixed: [eta]
  search:
    lr: {low: 0.1667, high: 4, log: true}
    p: {low: 0.05, high: 0.8}
    position: [default, early, middle, late]
    transform: [hyper2d, spatial2d, hyper1d]
