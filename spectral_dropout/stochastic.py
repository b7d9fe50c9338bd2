"""Letting the stochastic layers of a model sample, and no others."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from .base import Regularizer
from .inspection import evaluating

# Dropout's relatives share no base class across torch, torchvision and timm: only their names.
_STOCHASTIC_NAME = re.compile("Drop|StochasticDepth")


def is_stochastic(module: nn.Module) -> bool:
    if isinstance(module, (nn.MultiheadAttention, nn.RNNBase)):
        return bool(module.dropout > 0)
    if isinstance(module, nn.modules.batchnorm._NormBase):
        return False
    return isinstance(module, (Regularizer, nn.RReLU)) or any(
        _STOCHASTIC_NAME.search(kind.__name__) for kind in type(module).__mro__
    )


def get_generator_state(device: torch.device) -> Tensor:
    """Return the state of the CPU's global generator, followed by that of `device`."""
    if device.type == "cpu":
        return torch.get_rng_state()
    return torch.cat([torch.get_rng_state(), torch.get_device_module(device).get_rng_state(device)])


@contextmanager
def sampling(model: nn.Module, also: tuple[type, ...] = ()) -> Iterator[None]:
    """Eval mode without gradients, in which only the stochastic layers act as in training."""
    fast_path = torch.backends.mha.get_fastpath_enabled()
    with evaluating(model), torch.no_grad():
        for module in model.modules():
            module.training = is_stochastic(module) or isinstance(module, also)
        try:
            torch.backends.mha.set_fastpath_enabled(False)  # it would skip a transformer's dropout
            yield
        finally:
            torch.backends.mha.set_fastpath_enabled(fast_path)
