name: resnet18
_target_: torchvision.models.resnet18
meta:
  label: ResNet-18
  lr: 0.03
  sites: {default: [layer2], early: [layer1], middle: [layer2], late: [layer4]}
