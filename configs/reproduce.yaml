# A study has many data sets, models and regularizers, so these groups hold only the user's overrides.
defaults:
  - common
  - open_groups
  - dataset: null
  - model: null
  - regularizer: null
  - position: null
  - _self_
  - study: table2
  - launcher: none
  - override hydra/help: command
  - override hydra/job_logging: none

## Study options
seeds: null # the seeds to train. null: the profile's
models: null # train only these networks, such as [lenet,nin]. Outputs still show every record
datasets: null # likewise; for study=tune, the data sets to tune on
also: [] # further regularizers, as rows beside the study's own
regularizers: null # exactly the regularizers that a study compares or tunes. null: its own
trials: null # for study=tune, the trials of each regularizer. null: the profile's
choices: ours # what applies where the output directory has no tuned.yaml: ours, none or a path
train: true # false: only render the records

hydra:
  help:
    header: |
      Train what a study is missing, and write its tables and figures. For example:

        sd-reproduce study=table2 profile=short 'models=[lenet]'
        sd-reproduce study=all dry_run=true
