"""The initial weights of every network."""

import torch
from torch import nn


@torch.no_grad()
def initialize(model: nn.Module) -> None:
    """He initialization with zero biases, and the last layer scaled by 0.1."""
    layers = [m for m in model.modules() if isinstance(m, (nn.Conv2d, nn.Linear))]
    for layer in layers:
        nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
        if layer.bias is not None:
            layer.bias.zero_()
    layers[-1].weight.mul_(0.1)
