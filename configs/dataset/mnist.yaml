name: mnist
_target_: sd_repro.experiments.data.official.Mnist
recipe: mean
verify: true
timeout: 30
retries: 4
mirrors:
  - https://ossci-datasets.s3.amazonaws.com/mnist
  - https://storage.googleapis.com/cvdf-datasets/mnist
meta: {label: MNIST, channels: 1, sizes: [60000, 10000]}
