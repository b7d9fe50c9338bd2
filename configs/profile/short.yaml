# The full data, fewer epochs and a shallower ResNet.
name: short
epochs: 12
epochs_for: {lenet: {cifar10: 21, mnist5k: 6}}
least_steps: 120 # a small data set gets more epochs, since clipped steps are short
depth: 20
seeds: [0, 1, 2]
samples: 100
timing_rounds: 30
tune_on: [cifar10]
generated_images: null
