# SGD with 20 times the rate for biases, and a tenth of each rate in the last layer.
name: matconvnet
_target_: sd_repro.models.matconvnet.build_optimizer
meta:
  lr: 0.005
