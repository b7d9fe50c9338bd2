"""Any torch optimizer, with learning rates that a CUDA graph can read from the device."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ..config.schema import RunConfig
from ..config.targets import instantiate, select_accepted

# Entries of a parameter group that depend on the device, and that a checkpoint must not restore.
DEVICE_ENTRIES = ("lr", "fused", "capturable")


def build_optimizer(config: RunConfig, parameters: Sequence[nn.Parameter]) -> torch.optim.Optimizer:
    settings = {"momentum": config.momentum, "weight_decay": config.weight_decay}
    settings |= {"fused": True, "capturable": parameters[0].is_cuda}
    arguments = select_accepted(config.optimizer, settings)
    optimizer: torch.optim.Optimizer = instantiate(
        config.optimizer, parameters, lr=config.lr, **arguments
    )
    if type(optimizer) is torch.optim.SGD:  # its fused step needs all the buffers or none
        for parameter in parameters:
            optimizer.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
    return optimizer


def bind_learning_rates(optimizer: torch.optim.Optimizer, rates: Tensor) -> list[float]:
    """Make each parameter group read its element of `rates`. Returns the groups' peak rates."""
    peak_rates = [float(group["lr"]) for group in optimizer.param_groups]
    for group, rate in zip(optimizer.param_groups, rates, strict=False):
        group["lr"] = rate
    return peak_rates


def load_optimizer_state(optimizer: torch.optim.Optimizer, state: dict[str, Any]) -> None:
    current = [{k: g[k] for k in DEVICE_ENTRIES if k in g} for g in optimizer.param_groups]
    saved_groups = state.get("param_groups") or optimizer.state_dict()["param_groups"]
    groups = [group | entries for group, entries in zip(saved_groups, current, strict=True)]
    optimizer.load_state_dict(state | {"param_groups": groups})
    for group, entries in zip(optimizer.param_groups, current, strict=True):
        group.update(entries)  # loading copied the rate's tensor
