"""Scoring a network on the evaluation split."""

from collections.abc import Callable
from contextlib import ExitStack

import torch
from torch import Tensor, nn

from spectral_dropout import SpectralDropout
from spectral_dropout.stochastic import sampling

from ..data.cache import Examples
from .batches import iterate_batches


def get_eval_batch_size(examples: Examples) -> int:
    """Small enough for a CPU's cache, or large enough to keep a GPU busy."""
    return 200 if examples.images.is_cpu else 1000


def compute_error(predictions: Tensor, labels: Tensor) -> float:
    return 100 * (predictions != labels).sum().item() / len(labels)


@torch.no_grad()
def compute_logits(forward: Callable[[Tensor], Tensor], examples: Examples) -> Tensor:
    batches = iterate_batches(examples, get_eval_batch_size(examples))
    return torch.cat([forward(images) for images, _ in batches])


def list_spectral_layers(model: nn.Module) -> list[SpectralDropout]:
    return [module for module in model.modules() if isinstance(module, SpectralDropout)]


def compute_eval_totals(
    model: nn.Module, forward: Callable[[Tensor], Tensor], examples: Examples
) -> Tensor:
    """The top-1 and top-5 error counts, and the retained fraction summed over images and layers.

    All three are NaN if a logit is not finite. Nothing waits for the device.
    """
    retained = torch.zeros((), device=examples.labels.device)

    def add_retained(layer: SpectralDropout, inputs: tuple[Tensor]) -> None:
        retained.add_(layer.retained(inputs[0]) * len(inputs[0]))

    with ExitStack() as hooks:
        for layer in list_spectral_layers(model):
            hooks.enter_context(layer.register_forward_pre_hook(add_retained))
        logits = compute_logits(forward, examples)
    top5 = logits.topk(min(5, logits.shape[1])).indices
    top1_errors = (logits.argmax(1) != examples.labels).sum()
    top5_errors = (top5 != examples.labels[:, None]).all(1).sum()
    totals = torch.stack([top1_errors, top5_errors, retained])
    return totals.masked_fill(~logits.isfinite().all(), torch.nan)


def compute_stochastic_error(
    model: nn.Module, examples: Examples, regularizer_types: tuple[type, ...]
) -> float:
    """The error of one pass in which the regularizers sample, as they do in training."""
    with sampling(model, regularizer_types):
        return compute_error(compute_logits(model, examples).argmax(1), examples.labels)
