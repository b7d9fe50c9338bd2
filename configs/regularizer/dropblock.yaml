defaults:
  - dropout
  - _self_

name: dropblock
_target_: torchvision.ops.DropBlock2d
p: 0.2
block_size: 3
meta:
  label: DropBlock
