name: svhn
_target_: sd_repro.experiments.data.official.Svhn
recipe: lcn
extra: true
verify: true
timeout: 30
retries: 4
mirrors:
  - http://ufldl.stanford.edu/housenumbers
meta: {label: SVHN, channels: 3, sizes: [73257, 26032], extra_images: 531131}
