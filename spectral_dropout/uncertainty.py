"""Monte Carlo predictions and their uncertainty (Eq. 25-26)."""

import itertools
from collections.abc import Callable, Mapping
from contextlib import closing
from typing import Any, Literal, overload

import torch
from torch import Tensor, nn

from .checks import check_choice
from .passes import iterate_passes
from .statistics import ClassStatistics, Prediction, RegressionPrediction, ValueStatistics
from .stochastic import get_generator_state, sampling

ClassOutput = Literal["logits", "probabilities"]
Selector = Callable[[Any], Any]


@overload
def mc_predict(
    model: nn.Module, x: Any, samples: int = ..., *, output: ClassOutput | None = ...,
    dim: int | None = ..., select: Selector | None = ..., also: tuple[type, ...] = ...,
) -> Prediction: ...  # fmt: skip
@overload
def mc_predict(
    model: nn.Module, x: Any, samples: int = ..., *, output: Literal["values"],
    select: Selector | None = ..., also: tuple[type, ...] = ...,
) -> RegressionPrediction: ...  # fmt: skip
def mc_predict(
    model: nn.Module,
    x: Any,
    samples: int = 100,
    *,
    output: ClassOutput | Literal["values"] | None = None,
    dim: int | None = None,
    select: Selector | None = None,
    also: tuple[type, ...] = (),
) -> Prediction | RegressionPrediction:
    """Summarize `samples` stochastic passes of `model`. Memory does not grow with `samples`.

    Args:
        x: The input. A mapping is passed as keyword arguments, if the model accepts its keys.
        output: What the model returns: "logits", "probabilities", or "values" for regression.
            The default takes logits, and raises if the outputs are probabilities.
        dim: The class axis. It defaults to 1, except that a 3-D output must name it.
        select: A function from the model's output to the tensor to summarize. The default takes
            a mapping's "logits", "out" or only entry, and a tuple's first item.
        also: Further module classes that should sample.
    """
    if isinstance(samples, bool) or not isinstance(samples, int) or samples < 1:
        raise ValueError(f"samples must be a positive integer, got {samples!r}")
    check_choice("output", output, (None, "logits", "probabilities", "values"))
    device = _find_device(model, x)

    def select_tensor(result: Any) -> Tensor:
        return _select_tensor(select(result) if select else result)

    passes = iterate_passes(model, x, samples, select_tensor, device)
    with sampling(model, also), closing(passes):
        initial_state = get_generator_state(device)
        first = next(passes)
        statistics = _create_statistics(first[0], output, dim)
        if first.numel() and torch.equal(initial_state, get_generator_state(device)):
            raise ValueError(
                "the model has nothing to sample: no stochastic layer with p > 0 ran. "
                "If it has one of its own, name its class in `also`"
            )
        for stack in itertools.chain([first], passes):
            statistics.add(stack)
    if isinstance(statistics, ClassStatistics) and first.numel():
        _check_output_kind(output, bool(statistics.are_scores_normalized))
    return statistics.summarize()


def _find_device(model: nn.Module, x: Any) -> torch.device:
    inputs = x.values() if isinstance(x, Mapping) else [x]
    tensors = itertools.chain(model.parameters(), inputs)
    return next((t.device for t in tensors if isinstance(t, Tensor)), torch.device("cpu"))


def _select_tensor(result: Any) -> Tensor:
    if isinstance(result, Mapping):
        keys = [key for key in ("logits", "out") if key in result] or list(result)
        if len(keys) != 1:
            raise ValueError(f"the model returned the keys {list(result)}: pass `select`")
        return _select_tensor(result[keys[0]])
    if isinstance(result, (tuple, list)) and result:
        return _select_tensor(result[0])
    if not isinstance(result, Tensor) or not result.is_floating_point() or result.ndim == 0:
        is_tensor = isinstance(result, Tensor)
        kind = f"{result.dtype} {tuple(result.shape)}" if is_tensor else type(result).__name__
        raise ValueError(f"expected a batch of logits or values, got {kind}: pass `select`")
    return result


def _create_statistics(
    like: Tensor, output: str | None, dim: int | None
) -> ClassStatistics | ValueStatistics:
    if output == "values":
        return ValueStatistics(like)
    shape, axis = tuple(like.shape), 1 if dim is None else dim
    if dim is None and like.ndim == 3:
        raise ValueError(
            f"output shape {shape} is ambiguous: pass dim=1 for (N, K, L), "
            "or dim=-1 for (N, tokens, K)"
        )
    if not 0 < abs(axis) < like.ndim or shape[axis] < 2:
        raise ValueError(
            f"expected logits with at least 2 classes on axis {axis}, got shape {shape}. "
            "For regression, pass output='values'"
        )
    return ClassStatistics(like, axis, from_logits=output != "probabilities")


def _check_output_kind(output: str | None, is_normalized: bool) -> None:
    if output is None and is_normalized:
        raise ValueError(
            "the model's outputs are non-negative and sum to 1, as after a softmax: pass "
            "output='probabilities', or output='logits' if they are logits"
        )
    if output == "probabilities" and not is_normalized:
        raise ValueError("output='probabilities', but the outputs are negative or do not sum to 1")
