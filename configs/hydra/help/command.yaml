defaults:
  - default
  - _self_

template: |
  ${hydra.help.header}
  ${sd_help:${hydra.job.config_name}}

  Config groups, chosen with group=option:

  $APP_CONFIG_GROUPS
  Flags:
    -m, --multirun         sweep over comma-separated values
    -cd, --config-dir DIR  add configs of your own, such as DIR/regularizer/mine.yaml
    --cfg job --resolve    print the config and stop
    --hydra-help           list Hydra's other flags
