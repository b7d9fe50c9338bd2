name: fashion_mnist
_target_: sd_repro.experiments.data.official.FashionMnist
recipe: mean
verify: true
timeout: 30
retries: 4
mirrors:
  - http://fashion-mnist.s3-website.eu-central-1.amazonaws.com
meta: {label: Fashion-MNIST, channels: 1, sizes: [60000, 10000]}
