defaults:
  - spectral
  - _self_

name: spectral_and_dropout
beside:
  _target_: torch.nn.Dropout
  p: 0.5
  at: null # null: the model's dropout sites, or else the same position
meta:
  label: Spectral dropout and dropout
  fixed: [beside._target_]
