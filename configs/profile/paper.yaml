# The paper's budget.
name: paper
epochs: 200
epochs_for: {} # exceptions, by model and data set
depth: 164
seeds: [0, 1, 2]
samples: 10000 # the most passes in Table VI
timing_rounds: 30
tune_on: [mnist, cifar10, svhn]
generated_images: null
