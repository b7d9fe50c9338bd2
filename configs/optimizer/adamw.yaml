name: adamw
_target_: torch.optim.AdamW # it also gets the settings lr and weight_decay
betas:
  - ${momentum}
  - 0.999
eps: 1.0e-8
meta:
  lr: 0.001 # replaces the model's default rate, which is for SGD
