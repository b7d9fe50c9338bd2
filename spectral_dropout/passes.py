"""Running many stochastic passes of a model over one input."""

from collections.abc import Callable, Generator
from typing import Any

import torch
from torch import Tensor, nn

from .base import Regularizer
from .classic import ClassicDropout
from .gaussian import GaussianDropout
from .inspection import call_module, is_chain
from .layer import SpectralDropout
from .prefix import reusing_prefix
from .wavelet import WaveletDropout

# Passes over an input of few elements go through these layers several at a time.
MAX_BATCHED_ELEMENTS, MAX_BATCHED_PASSES = 2**16, 50
ROW_WISE_SAMPLERS = (SpectralDropout, ClassicDropout, GaussianDropout, WaveletDropout, nn.Dropout)
ROW_WISE_LAYERS = (
    nn.Linear, nn.Conv2d, nn.ReLU, nn.GELU, nn.Identity, nn.Flatten,
    nn.MaxPool2d, nn.AvgPool2d, nn.AdaptiveAvgPool2d,
)  # fmt: skip


def iterate_passes(
    model: nn.Module, x: Any, pass_count: int, select: Callable[[Any], Tensor], device: torch.device
) -> Generator[Tensor, None, None]:
    """Yield stacks of selected outputs, `pass_count` in all, from a model in sampling mode."""
    steps = _list_steps(model)
    while len(steps) > 1 and not any(module.training for module in steps[0].modules()):
        x = call_module(steps.pop(0), x)
    batch_size = 1
    if isinstance(x, Tensor) and x.ndim > 1 and all(map(_is_row_wise, steps)):
        batch_size = max(1, min(MAX_BATCHED_PASSES, MAX_BATCHED_ELEMENTS // max(1, x.numel())))
    with reusing_prefix(steps[0], device):
        for finished_count in range(0, pass_count, batch_size):
            count = min(batch_size, pass_count - finished_count)
            output = (
                torch.cat([x] * count) if isinstance(x, Tensor) else x
            )  # a step may be in place
            for step in steps:
                output = call_module(step, output)
            selected = select(output)
            yield selected.unflatten(0, (count, len(selected) // count))


def _list_steps(model: nn.Module) -> list[nn.Module]:
    """Return the model as a chain of modules: plain nn.Sequential containers are flattened."""
    if not isinstance(model, nn.Sequential) or not is_chain(model):
        return [model]
    if model._forward_hooks or model._forward_pre_hooks:
        return [model]
    return [step for child in model for step in _list_steps(child)] or [model]


def _is_row_wise(step: nn.Module) -> bool:
    """Whether several passes can go through `step` as one batch, and stay independent."""
    is_known = (
        type(step) in ROW_WISE_SAMPLERS if step.training else isinstance(step, ROW_WISE_LAYERS)
    )
    has_hooks = step._forward_hooks or len(step._forward_pre_hooks) > isinstance(step, Regularizer)
    return is_known and not has_hooks and not step._modules and getattr(step, "start_dim", 1) > 0
