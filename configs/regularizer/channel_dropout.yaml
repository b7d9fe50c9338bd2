defaults:
  - dropout
  - _self_

name: channel_dropout
_target_: torch.nn.Dropout2d
p: 0.2
meta:
  label: Channel dropout
