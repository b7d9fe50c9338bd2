# The readings study trains it with optimizer=matconvnet and dataset.recipe=zca_unscaled.
name: matconvnet_lenet
_target_: sd_repro.models.matconvnet.MatConvNetLeNet
meta:
  label: MatConvNet's LeNet
  lr: 0.005
  sites: {default: [pool3], early: [pool1], middle: [pool2], late: [pool3]}
  scan: [pool1, pool2, pool3, relu4]
  ms_per_image: {colour: 0.5}
