defaults:
  - common
  - dataset: mnist
  - model: lenet
  - regularizer: spectral
  - position: default
  - _self_
  - launcher: none
  - override hydra/help: command
  - override hydra/job_logging: none

# What null stands for, spelled out so that `--cfg job --resolve` shows it.
epochs: ${oc.select:profile.epochs_for.${oc.select:model.name,_}.${oc.select:dataset.name,_},${profile.epochs}}
lr: ${oc.select:optimizer.meta.lr,${oc.select:model.meta.lr,null}}

hydra:
  help:
    header: |
      Train one network, or a sweep of them. For example:

        sd-train dataset=cifar10 model=nin regularizer=spectral regularizer.p=0.2 epochs=5
        sd-train -m regularizer=none,dropout,dropconnect,spectral seed=0,1,2 split=val
        sd-train +experiment=baselines
