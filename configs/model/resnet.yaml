name: resnet
_target_: sd_repro.models.resnet.ResNet
depth: null # 9t + 2. null: the profile's
meta:
  label: ResNet
  lr: 0.1
  eta: 0.4
  sites:
    default: [stage3.last.relu1]
    early: [stage1.last.relu1]
    middle: [stage2.last.relu1]
    late: [stage3.last.relu1]
  scan:
    - stage1.first.relu1
    - stage1.middle.relu1
    - stage1.last.relu1
    - stage2.first.relu1
    - stage2.middle.relu1
    - stage2.last.relu1
    - stage3.first.relu1
    - stage3.middle.relu1
    - stage3.last.relu1
  least_depth: {first: 20, middle: 29} # shallower networks lack these units
  variants:
    relu2: [stage3.last.relu2]
    branch: [stage3.last.branch]
    shortcut: [stage3.last.shortcut]
    several: [stage1.last.relu1, stage2.last.relu1, stage3.last.relu1]
  ms_per_image: {colour: 23, at_depth: 164}
