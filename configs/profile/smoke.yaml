# Checks that everything runs. Generated images stand in for the data sets that need a download.
name: smoke
epochs: 2
epochs_for: {}
depth: 11
seeds: [0, 1]
samples: 10
timing_rounds: 1
tune_on: [cifar10]
generated_images: 20
