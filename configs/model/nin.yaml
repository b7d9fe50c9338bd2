name: nin
_target_: sd_repro.models.nin.NiN
pool: average # or max, as in Table I
meta:
  label: NiN
  lr: 0.04
  eta: 0.3
  sites:
    default: [pool2]
    dropout: [pool1, pool2] # where the NiN paper has it
    early: [pool1]
    middle: [pool2]
    late: [relu8]
  scan: [relu1, relu2, pool1, relu4, relu5, pool2, relu7, relu8]
  variants: {several: [pool1, pool2, relu8]}
  ms_per_image: {colour: 7.7}
