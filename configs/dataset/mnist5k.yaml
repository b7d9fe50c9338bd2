name: mnist5k
_target_: sd_repro.experiments.data.offline.Mnist5k
recipe: mean
meta: {label: MNIST-5k, channels: 1, sizes: [4000, 1000]}
