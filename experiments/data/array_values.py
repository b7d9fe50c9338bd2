"""Interpreting a user's arrays as images and as labels."""

import math

import numpy as np

from ..errors import InputError
from .images import Array

CHANNEL_AXES = {"first": 1, "last": 3}

_CHANNEL_COUNTS = (1, 3, 4)
_AXIS_ADVICE = "add dataset.channel_axis=first or dataset.channel_axis=last"
_EXPECTED_SHAPES = (
    "expected (N, H, W), (N, H, W, C) or (N, C, H, W) with 1, 3 or 4 channels, "
    "or flattened square images"
)


def convert_labels(labels: Array, name: str) -> list[str]:
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    elif labels.ndim == 2 and np.isin(labels, (0, 1)).all():
        if len(invalid_rows := np.flatnonzero(labels.sum(1) != 1)):
            row = invalid_rows[0]
            raise InputError(f"{name}[{row}] marks {labels[row].sum():g} classes; expected one")
        labels = labels.argmax(1)
    if labels.ndim != 1 or labels.dtype.kind not in "biufSU":
        description = f"{labels.dtype} of shape {labels.shape}"
        raise InputError(f"{name} must hold one label per image, got {description}")
    if labels.dtype.kind == "f" and len(fractions := labels[labels % 1 != 0]):
        raise InputError(f"{name} holds fractions, such as {fractions[0]:g}; expected class labels")
    if labels.dtype.kind == "S":
        return [label.decode(errors="backslashreplace") for label in labels]
    return [str(label if labels.dtype.kind == "U" else int(label)) for label in labels]


def convert_images(array: Array, name: str, channel_axis: str | None) -> Array:
    """A view (N, H, W, C) of `array`."""
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold real numbers, got {array.dtype}")
    prefix = f"{name} has shape {array.shape}"
    if array.ndim == 2:
        return _unflatten_images(array, prefix, channel_axis)
    images = array[..., None] if array.ndim == 3 else _move_channels(array, prefix, channel_axis)
    short_side, long_side = sorted(images.shape[1:3])
    is_pixel_list = (
        array.ndim == 3 and short_side in _CHANNEL_COUNTS and long_side >= 16 * short_side
    )
    if short_side == 1 or is_pixel_list:
        raise InputError(
            f"{prefix}, which gives images of {images.shape[1]}x{images.shape[2]} pixels; "
            "if they are flattened, reshape the array to (N, H, W) or (N, H, W, C)"
        )
    return images


def _move_channels(array: Array, prefix: str, channel_axis: str | None) -> Array:
    axes = [
        axis
        for name, axis in CHANNEL_AXES.items()
        if array.ndim == 4 and array.shape[axis] in _CHANNEL_COUNTS and channel_axis in (None, name)
    ]
    if not axes:
        raise InputError(f"{prefix}; {_EXPECTED_SHAPES}")
    if len(axes) > 1:
        raise InputError(f"{prefix}, which is ambiguous: {_AXIS_ADVICE}")
    return np.moveaxis(array, axes[0], -1)


def _unflatten_images(array: Array, prefix: str, channel_axis: str | None) -> Array:
    for channels in (1, 3):
        side = math.isqrt(array.shape[1] // channels)
        if side == 1 or channels * side**2 != array.shape[1]:
            continue
        if channels == 3 and channel_axis is None:
            raise InputError(
                f"{prefix}, which is 3x{side}x{side} or {side}x{side}x3: {_AXIS_ADVICE}"
            )
        if channel_axis == "first":
            return np.moveaxis(array.reshape(-1, channels, side, side), 1, -1)
        return array.reshape(-1, side, side, channels)
    raise InputError(f"{prefix}; {_EXPECTED_SHAPES}")
