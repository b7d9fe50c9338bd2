"""The LeNet of MatConvNet's CIFAR example, and its optimizer. Sites: pool1, pool2, pool3, relu4."""

from collections.abc import Iterable

import torch
from torch import nn

from .lenet import WholeMapConv

BIAS_RATE_FACTOR = 20
LAST_LAYER_RATE_FACTOR = 0.1


class MatConvNetLeNet(nn.Sequential):
    """It expects inputs on the scale of 8-bit pixels."""

    def __init__(self, channels: int = 3, classes: int = 10) -> None:
        super().__init__()
        widths = (channels, 32, 32, 64)
        # With ceil_mode, a pool is padded at the bottom and right, and averages only real values.
        for n in (1, 2, 3):
            pool = nn.MaxPool2d if n == 1 else nn.AvgPool2d
            self.add_module(f"conv{n}", nn.Conv2d(widths[n - 1], widths[n], 5, padding=2))
            self.add_module(f"act{n}", nn.ReLU())
            self.add_module(f"reduce{n}", pool(3, stride=2, ceil_mode=True))
            self.add_module(f"pool{n}", nn.Identity())
        self.conv4 = WholeMapConv(64, 64, 4)
        self.act4 = nn.ReLU()
        self.relu4 = nn.Identity()
        self.conv5 = WholeMapConv(64, classes, 1)
        self.flatten = nn.Flatten()
        for name, parameter in self.named_parameters():
            if name.endswith("bias"):
                nn.init.zeros_(parameter)
            else:
                nn.init.normal_(parameter, std=0.01 if name == "conv1.weight" else 0.05)


def build_optimizer(
    parameters: Iterable[nn.Parameter], lr: float, momentum: float, weight_decay: float, fused: bool
) -> torch.optim.SGD:
    """`lr` is the weights' rate. `parameters` ends with the last layer's weight and bias."""
    *hidden, last_weight, last_bias = parameters
    members = {
        1: [each for each in hidden if each.ndim > 1],
        BIAS_RATE_FACTOR: [each for each in hidden if each.ndim == 1],
        LAST_LAYER_RATE_FACTOR: [last_weight],
        LAST_LAYER_RATE_FACTOR * BIAS_RATE_FACTOR: [last_bias],
    }
    groups = [{"params": each, "lr": factor * lr} for factor, each in members.items()]
    return torch.optim.SGD(groups, lr, momentum, weight_decay=weight_decay, fused=fused)
