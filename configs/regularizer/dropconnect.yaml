defaults:
  - dropout
  - _self_

name: dropconnect
_target_: spectral_dropout.DropConnect # wraps the layer that follows each site
meta:
  label: DropConnect
