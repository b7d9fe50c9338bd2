defaults:
  - resnet
  - _self_

depth: 164
