name: spectral
_target_: spectral_dropout.SpectralDropout
p: 0.2
tau: null
eta: null # with neither tau nor eta: the model's eta
transform: hyper2d
gradient: masked
rescale: true
meta:
  label: Spectral dropout
  family: spectral # its variants take its tuned values, except those that they set
  # What `tune` searches. In dropout's order, so that their trials share lr, p and position.
  search:
    lr: {low: 0.1667, high: 4, log: true}
    p: {low: 0.05, high: 0.8}
    position: [default, early, middle, late]
    eta: {low: 0.2, high: 1}
    transform: [hyper2d, spatial2d, hyper1d]
