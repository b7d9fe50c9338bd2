"""Converting pixels of any type, range and size to one form."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from .images import Array, BitDepth, PixelEncoding
from .preprocessing import attach_gradient, resize_batch

_BYTE_LEVELS = 256


@dataclass(frozen=True)
class PixelStatistics:
    """How a split stores its pixels."""

    minima: Array  # of each image's color channels
    maxima: Array
    levels: Array  # the distinct values in order; of many, only the lowest and the highest
    is_uint8: bool
    has_color: bool
    has_transparency: bool

    @property
    def channels(self) -> int:
        return 3 if self.has_color else 1


def compute_statistics(batches: Iterable[Array]) -> PixelStatistics:
    color_levels, alpha_levels = np.empty(0), np.empty(0)
    minima, maxima, is_uint8, has_color = [], [], True, False
    for batch in batches:
        colors = batch[..., :3]
        color_levels = _merge_levels(color_levels, colors)
        alpha_levels = _merge_levels(alpha_levels, batch[..., 3:])
        minima.append(colors.min((1, 2, 3)))
        maxima.append(colors.max((1, 2, 3)))
        is_uint8 = is_uint8 and batch.dtype == np.uint8
        has_color = has_color or bool((colors != batch[..., :1]).any())
    has_transparency = len(alpha_levels) > 1
    return PixelStatistics(
        minima=np.concatenate(minima, dtype=np.float64),
        maxima=np.concatenate(maxima, dtype=np.float64),
        levels=_merge_levels(color_levels, alpha_levels) if has_transparency else color_levels,
        is_uint8=is_uint8,
        has_color=has_color,
        has_transparency=has_transparency,
    )


def create_encoding(
    train: PixelStatistics, clip_range: tuple[float, float] | None, bit_depth: BitDepth
) -> PixelEncoding:
    """The encoding that scales the training split to span 0 to 255."""
    return PixelEncoding(
        low=float(train.levels[0]),
        high=float(train.levels[-1]),
        is_quantized=len(train.levels) <= _BYTE_LEVELS,
        has_color=train.has_color,
        has_transparency=train.has_transparency,
        clip_range=clip_range,
        bit_depth=bit_depth,
    )


def create_byte_encoding(channels: int) -> PixelEncoding:
    """The encoding of a data set whose pixels are stored on the scale of 0 to 255."""
    return PixelEncoding(
        low=0,
        high=255,
        is_quantized=False,
        has_color=channels > 1,
        has_transparency=False,
        clip_range=None,
        bit_depth=8,
    )


def normalize_batch(batch: Tensor, encoding: PixelEncoding) -> Tensor:
    """From stored pixels (N, C, H, W) as floats, to resized gray or RGB ones from 0 to 255."""
    if encoding.clip_range:
        batch = batch.clamp(*encoding.clip_range)
    pixels = (batch - encoding.low) * (255 / (encoding.high - encoding.low or 1))
    if encoding.is_quantized:  # undoes float rounding; the offset avoids every tie
        pixels = attach_gradient((pixels + 0.502).floor(), pixels)
    colors = pixels[:, :3]
    if encoding.has_transparency and batch.shape[1] == 4:  # black and white both show on mid-gray
        colors = 127.5 + (colors - 127.5) * pixels[:, 3:] / 255
    if encoding.has_color:
        colors = colors.expand(-1, 3, -1, -1)
    else:  # a mean that is exact if the channels are equal
        colors = colors[:, :1] + (colors - colors[:, :1]).mean(1, keepdim=True)
    return resize_batch(colors.contiguous()).float()


def normalize_array(batch: Array, encoding: PixelEncoding) -> Array:
    """`normalize_batch` for arrays (N, H, W, C) of any type."""
    pixels = torch.from_numpy(batch.transpose(0, 3, 1, 2).astype(np.float64, order="C"))
    return normalize_batch(pixels, encoding).permute(0, 2, 3, 1).numpy()


def format_shapes(sizes: set[tuple[int, int]], channels: int) -> str:
    """The smallest and the largest shape."""
    shapes = [f"{h}x{w}x{channels}" for h, w in sorted(sizes, key=lambda s: (math.prod(s), s))]
    return " to ".join(dict.fromkeys([shapes[0], shapes[-1]]))


def _merge_levels(levels: Array, values: Array) -> Array:
    """The sorted union, truncated to its lowest and its highest `_BYTE_LEVELS` values."""
    if values.dtype == np.uint8:
        values = np.flatnonzero(np.bincount(values.ravel()))
    elif len(levels) == 2 * _BYTE_LEVELS:
        values = values[(values < levels[_BYTE_LEVELS - 1]) | (values > levels[_BYTE_LEVELS])]
    merged = np.union1d(levels, values)
    return np.append(merged[:_BYTE_LEVELS], merged[_BYTE_LEVELS:][-_BYTE_LEVELS:])
