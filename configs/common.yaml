# What sd-train and sd-reproduce share. `--help` prints each entry with its comment.
defaults:
  - _self_
  - optimizer: sgd
  - schedule: step
  - profile: paper
  - wandb: disabled

## Settings, which define a run
split: test # test: train on everything. val: hold out 20%, and never open the test set
seed: 0 # of the initial weights, the batches and the masks
epochs: null # null: the profile's
batch_size: 200 # images per step
lr: null # the peak learning rate. null: the optimizer's, or else the model's
lr_drops: [0.66, 0.89] # for schedule=step, the fractions of the run at which the rate falls tenfold
warmup_epochs: 1 # the rate rises linearly over these
momentum: 0.9 # of SGD, or AdamW's first beta
weight_decay: 5.0e-4 # of every parameter
max_grad_norm: 2 # clip the gradient's global norm at this. null: no clipping
label_smoothing: 0 # the fraction of each label that is spread over all classes
dataset:
  train_fraction: 1 # train on this fraction of each class
  label_noise: 0 # the fraction of the training labels that are made wrong
augment:
  flip: false # mirror half of the training images
  crop: 0 # pad by this many pixels, and crop at random

## Runtime options
data_dir: ${oc.env:SD_DATA_DIR,null} # null: the user's cache directory
cache_dir: null # for preprocessed data. null: <data_dir>/prepared
results_dir: results/local # for records, checkpoints and outputs
device: auto # auto: CUDA, or else MPS, or else the CPU
precision: auto # float32 or bfloat16. auto: bfloat16 on a CUDA device that supports it
compile: auto # torch.compile. auto: on CUDA, if the plan is long enough to repay it
cuda_graphs: auto # replay the steps as CUDA graphs. auto: on CUDA
concurrent_runs: auto # runs that one process trains at once. auto: 8 or 2 on CUDA, and else 1
threads: null # null: every core, or a worker's fraction of them
checkpoint_interval: 5 # seconds between checkpoints
stale: retrain # keep: accept the records of other code versions
time_limit: null # seconds, or such as 90m, 12h or 2d
quiet: false # show one progress bar, warnings and the results, and nothing else
dry_run: false # print the plan and stop
workers: null # with a launcher on this machine: the number of processes
jobs_per_gpu: 1 # likewise, on each GPU

hydra:
  run:
    dir: .
  sweep:
    dir: ${sd_results_dir:${results_dir}}/launches/${now:%Y%m%d-%H%M%S}
  output_subdir: null
  hydra_logging: # Hydra's own messages, without those of every other library
    root: {level: WARNING}
    loggers: {hydra: {level: INFO}, hydra_plugins: {level: INFO}}
