name: sgd
_target_: torch.optim.SGD # it also gets the settings lr, momentum and weight_decay
nesterov: false
