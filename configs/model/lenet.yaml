name: lenet
_target_: sd_repro.models.lenet.LeNet
meta:
  label: LeNet
  lr: 0.03
  eta: 0.3
  sites: {default: [pool3], early: [pool1], middle: [pool2], late: [pool3]}
  scan: [pool1, pool2, pool3, relu4] # the positions of Figure 5, in order of depth
  variants: {several: [pool1, pool2, pool3]} # shown beside them
  ms_per_image: {grey: 0.28, colour: 0.46} # of a training step, as docs/performance.md measures it
