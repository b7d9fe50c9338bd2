# Written by study=tune. It never replaces an entry that you edit: delete one to tune it again.
mnist:
  lenet:
    regularizers:
      none:
        lr: 0.03
        search:
          trials: 8
          seeds: [0]
          epochs: 12
          max_grad_norm: 2.0
          checksum: 646e2b1f
      dropout:
        lr: 0.067
        regularizer.p: 0.53
        position.at: [pool3]
        search:
          trials: 8
          seeds: [0]
          epochs: 12
          max_grad_norm: 2.0
          checksum: 1dd0f0ed
      dropconnect:
        lr: 0.045
        regularizer.p: 0.06
        position.at: [pool3]
        search:
          trials: 8
          seeds: [0]
          epochs: 12
          max_grad_norm: 2.0
          checksum: 62f6f60f
      spectral:
        lr: 0.067
        regularizer.p: 0.53
        position.at: [pool3]
        regularizer.eta: 0.56
        regularizer.transform: hyper2d
        search:
          trials: 8
          seeds: [0]
          epochs: 12
          max_grad_norm: 2.0
          checksum: f0d47e7a
cifar10:
  lenet:
    regularizers:
      none:
        lr: 0.045
        search:
          trials: 8
          seeds: [0]
          epochs: 21
          max_grad_norm: 2.0
          checksum: 4c82c8fe
      dropout:
        lr: 0.03
        regularizer.p: 0.34
        position.at: [pool3]
        search:
          trials: 8
          seeds: [0]
          epochs: 21
          max_grad_norm: 2.0
          checksum: 90bc8256
      dropconnect:
        lr: 0.02
        regularizer.p: 0.25
        position.at: [pool2]
        search:
          trials: 8
          seeds: [0]
          epochs: 21
          max_grad_norm: 2.0
          checksum: 789de1f0
      spectral:
        lr: 0.03
        regularizer.p: 0.34
        position.at: [pool3]
        regularizer.eta: 0.76
        regularizer.transform: spatial2d
        search:
          trials: 8
          seeds: [0]
          epochs: 21
          max_grad_norm: 2.0
          checksum: 520c50be
