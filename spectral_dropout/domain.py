"""Moving activations of any layout and float dtype into a transform's domain, and back."""

import math

import torch
from torch import Tensor

from .transforms import Transform, apply_factors, get_factors


def get_channel_axis(x: Tensor, dim: int | None, transform: Transform) -> int:
    """Check that `transform` applies to `x`, and return its channel axis, counted from 0."""
    if not isinstance(x, Tensor) or not x.is_floating_point():
        kind = x.dtype if isinstance(x, Tensor) else type(x).__name__
        raise TypeError(f"expected a floating-point tensor, got {kind}")
    if x.ndim < 2:
        raise ValueError(f"expected a batch axis and a channel axis, got shape {tuple(x.shape)}")
    is_spatial = isinstance(transform, str) and transform == "spatial2d"
    if is_spatial and (x.ndim != 4 or dim not in (None, 1, -3)):
        raise ValueError(
            f"transform='spatial2d' needs (N, C, H, W), got shape {tuple(x.shape)} and dim={dim}"
        )
    if dim is None and x.ndim == 3:
        raise ValueError(
            f"shape {tuple(x.shape)} is ambiguous: pass dim=1 for (N, C, L), "
            "or dim=-1 for (N, tokens, C)"
        )
    if dim is not None and not 0 < abs(dim) < x.ndim:
        raise ValueError(f"dim={dim} is not a channel axis of shape {tuple(x.shape)}")
    return 1 if dim is None else dim % x.ndim


class Domain:
    """A transform of non-empty tensors that have the shape of `x`.

    It works on a matrix with one sample per row: what `eta` counts over, the channel axis and the
    axes after it. A row is in memory order, so that neither common layout needs a copy.
    """

    def __init__(self, x: Tensor, axis: int, transform: Transform) -> None:
        self.axis = axis
        self.sample_size = math.prod(x.shape[axis:])
        moved = x.movedim(axis, -1)
        is_channels_last = moved.is_contiguous()
        self.dense_axis = x.ndim - 1 if is_channels_last else axis
        self.dense_shape = moved.shape if is_channels_last else x.shape
        self.factors = get_factors(transform, self.dense_shape, self.dense_axis, x)

    def has_layout(self, x: Tensor) -> bool:
        return x.movedim(self.axis, self.dense_axis).is_contiguous()

    def flatten(self, x: Tensor) -> Tensor:
        """Return the samples of `x` as rows: a view, if `x` has the domain's layout."""
        return x.movedim(self.axis, self.dense_axis).reshape(-1, self.sample_size)

    def unflatten(self, samples: Tensor) -> Tensor:
        return samples.reshape(self.dense_shape).movedim(self.dense_axis, self.axis)

    def transform(self, x: Tensor) -> Tensor:
        """Return the coefficients of each sample of `x`, in float32 at least."""
        return apply_factors(self.factors, self.flatten(x))

    def invert(self, coefficients: Tensor, like: Tensor) -> Tensor:
        """Invert `transform`, into the shape, dtype and memory layout of `like`."""
        output = self.unflatten(apply_factors(self.factors, coefficients, inverse=True))
        if output.dtype == like.dtype and output.stride() == like.stride():
            return output
        return torch.empty_like(like).copy_(output)
