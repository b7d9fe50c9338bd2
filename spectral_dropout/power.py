"""How much of a site's spectrum each threshold would keep (Section VII-E)."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from .checks import check_number
from .domain import Domain, get_channel_axis
from .inspection import call_module, evaluating, find_module, unwrap_compiled
from .layer import SpectralDropout
from .transforms import Transform


class Spectrum(NamedTuple):
    thresholds: Tensor  # (T,) values of tau
    share: Tensor  # (T,) the fraction of coefficients above each: the matching eta
    power: Tensor  # (T,) the fraction of the summed squares that those coefficients hold


def spectrum(
    model: nn.Module,
    name: str,
    x: Any,
    thresholds: Sequence[float] | Tensor | None = None,
    *,
    transform: Transform | None = None,
    dim: int | None = None,
) -> Spectrum:
    """Measure the output of the submodule `name` on the batch `x`, in eval mode.

    What is measured is not yet pruned: a regularizer inserted after `name` has not acted, and if
    `name` is a `SpectralDropout`, its input is taken, by default with its transform and `dim`.
    The default thresholds keep 100%, 99%, ... 0% of the coefficients.
    """
    site = find_module(unwrap_compiled(model), name.removeprefix("_orig_mod."))
    layer = site if isinstance(site, SpectralDropout) else SpectralDropout()
    if transform is not None or dim is not None:
        dim = layer.dim if dim is None else dim
        layer = SpectralDropout(
            transform=layer.transform if transform is None else transform, dim=dim
        )
    magnitudes = []

    def record_magnitudes(module: nn.Module, args: tuple[Any, ...], output: Any) -> None:
        value = args if isinstance(module, SpectralDropout) else output
        while isinstance(value, (tuple, list)):
            value = value[0]
        axis = get_channel_axis(value, layer.dim, layer.transform)
        if value.numel():
            magnitudes.append(Domain(value, axis, layer.transform).transform(value).abs().flatten())

    hook = site.register_forward_hook(record_magnitudes, prepend=True)
    # Compiled code would skip the hook.
    with hook, evaluating(model), torch.no_grad(), torch.compiler.set_stance("force_eager"):
        call_module(model, x)
    if not magnitudes:
        raise ValueError(f"{name!r} gave no activations: it did not run, or the batch is empty")
    ascending = torch.cat(magnitudes).sort().values.cpu().double()
    if not ascending[-1].isfinite() or ascending[-1] == 0:
        raise ValueError(f"the activations of {name!r} are all zero, or not all finite")
    return _summarize_magnitudes(ascending, thresholds)


def _summarize_magnitudes(
    ascending: Tensor, thresholds: Sequence[float] | Tensor | None
) -> Spectrum:
    zero = ascending.new_zeros(1)
    if thresholds is None:
        taus = torch.cat([zero, ascending])[torch.arange(101) * len(ascending) // 100]
    else:
        taus = torch.as_tensor(thresholds, dtype=torch.float64, device="cpu").flatten()
        for tau in taus.tolist():
            check_number("a threshold", tau, 0)
    pruned = torch.searchsorted(ascending, taus, right=True)
    pruned_power = torch.cat([zero, ascending.square().cumsum(0)])
    return Spectrum(
        taus, 1 - pruned.double() / len(ascending), 1 - pruned_power[pruned] / pruned_power[-1]
    )
