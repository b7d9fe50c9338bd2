# The numbers that Khan, Hayat and Porikli (2019) report. Errors are in percent.
errors: # Tables II, IV and V
  mnist:
    lenet: {none: 0.93, dropout: 0.71, dropconnect: 0.77, spectral: 0.51}
    nin: {none: 0.64, dropout: 0.45, dropconnect: 0.46, spectral: 0.40}
    resnet: {none: 0.55, dropout: 0.44, dropconnect: 0.42, spectral: 0.38}
  cifar10:
    lenet: {none: 19.2, dropout: 17.3, dropconnect: 17.0, spectral: 16.3}
    nin: {none: 15.8, dropout: 11.4, dropconnect: 10.9, spectral: 9.14}
    resnet: {none: 6.02, dropout: 5.97, dropconnect: 5.99, spectral: 5.76}
  svhn:
    lenet: {none: 4.29, dropout: 4.17, dropconnect: 4.18, spectral: 4.05}
    nin: {none: 2.74, dropout: 2.72, dropconnect: 2.72, spectral: 2.67}
    resnet: {none: 2.22, dropout: 2.17, dropconnect: 2.19, spectral: 2.12}
literature: # the rows of those tables that the paper quotes from others
  mnist:
    DropConnect: 0.63
    Stochastic pooling: 0.47
    Maxout networks: 0.45
    Deeply-supervised nets: 0.39
  cifar10:
    Stochastic pooling: 15.1
    Maxout networks: 11.7
    DropConnect, with augmentation: 11.1
    Deeply-supervised nets: 9.69
  svhn:
    Stochastic pooling: 2.80
    Maxout networks: 2.47
    DropConnect: 2.23
    Deeply-supervised nets: 1.92
transforms: {hyper1d: 0.52, hyper2d: 0.51, spatial2d: 0.55} # Table III
samples: {1: 9.14, 10: 9.11, 100: 9.06, 1000: 9.04, 10000: 9.03} # Table VI
best_eta: {lenet: 0.3, nin: 0.3, resnet: 0.4} # Section VII-C
best_sites: {resnet: stage3.last.relu1} # Section VII-A
uncertainty_ratios: [10, 40] # Section VI-E: of wrong predictions to right ones
power: {pruned: 90, lost: 3.6} # Section VII-E, in percent
microseconds: # Section VII-B, for an image on a Titan X
  none: {train: 110.3, test: 41.0}
  dropout: {train: 125.9, test: 41.2}
  spectral: {train: 127.9, test: 44.7}
