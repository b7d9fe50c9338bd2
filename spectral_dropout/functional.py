"""Spectral dropout as a pure function."""

from typing import Literal, NamedTuple, get_args

import torch
from torch import Tensor

from .checks import check_basis, check_choice, check_number
from .domain import Domain, get_channel_axis
from .fused import FusedSpectralDropout, select_backend
from .masks import Masking, Rescale, compute_threshold_mask, draw_bernoulli_mask, get_scale
from .transforms import Transform, TransformName

Gradient = Literal["masked", "straight_through"]

DEFAULT_ETA = 0.3


class Settings(NamedTuple):
    """The arguments of `SpectralDropout`."""

    p: float
    tau: float | None
    eta: float | None
    transform: Transform
    gradient: Gradient
    dim: int | None
    rescale: Rescale
    prune_in_eval: bool
    signed: bool


def validate_settings(settings: Settings) -> Settings:
    """Check every argument, and apply the default `eta` if neither threshold is given."""
    p, tau, eta, transform, gradient, dim, rescale, prune_in_eval, signed = settings
    check_number("p", p, 0, 1)
    if tau is not None and eta is not None:
        raise ValueError(f"give tau or eta, not both: got tau={tau} and eta={eta}")
    if tau is not None:
        check_number("tau", tau, 0)
    if eta is not None:
        check_number("eta", eta, 0, 1)
        if eta == 0:
            raise ValueError(f"eta is the fraction that is kept and must be above 0, got {eta}")
    if isinstance(transform, str):
        check_choice("transform", transform, get_args(TransformName))
    elif not callable(transform):
        check_basis(transform)
    check_choice("gradient", gradient, get_args(Gradient))
    check_choice("rescale", rescale, (True, False, "never"))
    check_choice("prune_in_eval", prune_in_eval, (True, False))
    check_choice("signed", signed, (True, False))
    if dim is not None and (isinstance(dim, bool) or not isinstance(dim, int) or dim == 0):
        raise ValueError(f"dim must be the channel axis, an integer other than 0, got {dim!r}")
    return settings._replace(eta=DEFAULT_ETA) if tau is None and eta is None else settings


def spectral_dropout(
    x: Tensor,
    p: float = 0.2,
    *,
    tau: float | None = None,
    eta: float | None = None,
    transform: Transform = "hyper2d",
    gradient: Gradient = "masked",
    dim: int | None = None,
    rescale: Rescale = True,
    prune_in_eval: bool = True,
    signed: bool = False,
    training: bool = True,
) -> Tensor:
    """Eq. 7: transform, prune weak coefficients, drop others at random, and transform back.

    The arguments are those of `SpectralDropout`. With `training=False` nothing is random.
    """
    settings = Settings(p, tau, eta, transform, gradient, dim, rescale, prune_in_eval, signed)
    return mask_spectrum(x, validate_settings(settings), training)


def get_masking(settings: Settings, training: bool) -> Masking:
    tau, eta = (settings.tau, settings.eta) if training or settings.prune_in_eval else (None, 1.0)
    scale = get_scale(settings.p, training, settings.rescale)
    p = settings.p if training else 0.0
    return Masking(tau, eta, p, scale, settings.gradient == "straight_through", settings.signed)


def mask_spectrum(x: Tensor, settings: Settings, training: bool) -> Tensor:
    """Apply `spectral_dropout` with validated settings."""
    if isinstance(x, Tensor) and x.is_nested:  # nn.TransformerEncoder's padded batches
        members = [mask_spectrum(member[None], settings, training)[0] for member in x.unbind()]
        return torch.nested.as_nested_tensor(members, layout=x.layout)
    axis = get_channel_axis(x, settings.dim, settings.transform)
    masking = get_masking(settings, training)
    if (masking.eta == 1 and masking.p == 0) or x.numel() == 0:
        return x if masking.scale == 1 else x * masking.scale
    domain = Domain(x, axis, settings.transform)
    if backend := select_backend(x, domain, masking):
        output: Tensor = FusedSpectralDropout.apply(x, domain, masking, backend)
        return output
    return domain.invert(_mask_coefficients(domain.transform(x), masking), x)


def _mask_coefficients(coefficients: Tensor, masking: Masking) -> Tensor:
    passed = compute_threshold_mask(coefficients, masking)
    drawn = draw_bernoulli_mask(coefficients, masking.p) if masking.p > 0 else None
    # Masks multiply, so that NaN propagates and the backward pass keeps one byte per element.
    if masking.straight_through:  # subtracted as constants, weak coefficients keep their gradient
        coefficients = coefficients + coefficients.detach() * (passed - 1)
        coefficients = coefficients if drawn is None else coefficients * drawn
    else:
        coefficients = coefficients * (passed if drawn is None else passed & drawn)
    return coefficients if masking.scale == 1 else coefficients.mul_(masking.scale)
