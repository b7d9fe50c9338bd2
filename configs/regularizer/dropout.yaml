name: dropout
_target_: torch.nn.Dropout
p: 0.5
meta:
  label: Dropout
  sites: dropout # where the model has such sites; else its default ones
  # What `tune` searches. `lr` is in multiples of the model's rate.
  search:
    lr: {low: 0.1667, high: 4, log: true}
    p: {low: 0.05, high: 0.8}
    position: [default, early, middle, late]
