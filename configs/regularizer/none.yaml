name: none
meta:
  label: No regularizer
  search:
    lr: {low: 0.1667, high: 4, log: true}
