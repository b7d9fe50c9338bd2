# Our choices for max_grad_norm=null, from results/published/short-unclipped/tuned.yaml.
cifar10:
  lenet:
    position:
    - pool3
    regularizers:
      dropconnect:
        lr: 0.03
        regularizer.p: 0.2
      dropout:
        lr: 0.03
        regularizer.p: 0.5
      none:
        lr: 0.06
      spectral:
        lr: 0.03
        regularizer.tau: 0.1
