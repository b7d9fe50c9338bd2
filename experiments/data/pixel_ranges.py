"""Detecting outliers, and splits whose pixels are on different scales."""

import math

import numpy as np

from ..errors import InputError
from .pixel_encoding import PixelStatistics

MAX_RANGE_RATIO = 20
MAX_RELATIVE_OFFSET = 0.2  # of the range of both splits together
MIN_LEVELS = 16  # with fewer distinct values, such as in a mask, a gap between them is normal

_ADVICE = "add dataset.pixel_range=[{:g},{:g}]"


def check_training_range(statistics: PixelStatistics, name: str) -> None:
    if not statistics.is_uint8:  # scaling bytes to the range 0 to 255 loses nothing
        _check_outliers(statistics, name)
        _check_mixed_scales(statistics, name)


def check_same_scale(
    train: PixelStatistics, train_name: str, test: PixelStatistics, test_name: str
) -> None:
    (train_low, train_high), (test_low, test_high) = _get_range(train), _get_range(test)
    low, high = min(train_low, test_low), max(train_high, test_high)
    typical_span = np.quantile(train.maxima - train.minima, 1 - _compute_majority(test))
    is_mismatch = (
        MAX_RANGE_RATIO * (test_high - test_low) < typical_span
        or MAX_RANGE_RATIO * (train_high - train_low) < high - low
    )
    if not (train.is_uint8 and test.is_uint8):  # between bytes, an offset is a real difference
        offset = max(_compute_offset(train, test), _compute_offset(test, train))
        is_mismatch = is_mismatch or offset > MAX_RELATIVE_OFFSET * (high - low)
    if is_mismatch:
        raise InputError(
            f"the splits are on different scales: {test_name} ranges from {test_low:g} to "
            f"{test_high:g}, and {train_name} from {train_low:g} to {train_high:g}. Save both on "
            f"one scale. If they already are, {_ADVICE.format(train_low, train_high)}"
        )


def _check_mixed_scales(statistics: PixelStatistics, name: str) -> None:
    """Raise InputError if some images lie within [-1, 1], and all others are far larger."""
    spans = statistics.maxima - statistics.minima
    is_unit = (statistics.minima >= -1) & (statistics.maxima <= 1) & (spans > 0)
    is_large = spans > MAX_RANGE_RATIO
    if is_unit.any() and is_large.any() and (is_unit | is_large | (spans == 0)).all():
        low, high = _get_range(statistics)
        raise InputError(
            f"{name} mixes scales: it ranges from {low:g} to {high:g}, but {is_unit.sum():,} of "
            f"its images, such as image {is_unit.argmax()}, lie between -1 and 1. Save all on one "
            f"scale. If they already are, {_ADVICE.format(low, high)}"
        )


def _check_outliers(statistics: PixelStatistics, name: str) -> None:
    """Raise InputError if a few images, or a no-data value, take up nearly all of the range."""
    low, high = _get_range(statistics)
    typical_low = np.quantile(statistics.minima, 0.05, method="higher")
    typical_high = np.quantile(statistics.maxima, 0.95, method="lower")
    inner_ranges = [(typical_low, typical_high)]
    if len(levels := statistics.levels) >= MIN_LEVELS:
        inner_ranges = [
            (levels[1], levels[-1]),
            (levels[0], levels[-2]),
            (levels[1], levels[-2]),
            *inner_ranges,
        ]
    for inner_low, inner_high in inner_ranges:
        if 0 < MAX_RANGE_RATIO * (inner_high - inner_low) < high - low:
            is_low = inner_low - low > high - inner_high
            index = statistics.minima.argmin() if is_low else statistics.maxima.argmax()
            advice = _ADVICE.format(inner_low, inner_high)
            raise InputError(
                f"{name} ranges from {low:g} to {high:g}, but only from {inner_low:g} to "
                f"{inner_high:g} without its outliers, such as {low if is_low else high:g} in "
                f"image {index}. Replace them, or {advice} to clip them"
            )


def _get_range(statistics: PixelStatistics) -> tuple[float, float]:
    return float(statistics.minima.min()), float(statistics.maxima.max())


def _compute_majority(sample: PixelStatistics) -> float:
    """A fraction of a distribution, at least half, that `sample` misses with p < 0.001."""
    return max(0.5, 1 - math.pow(0.001, 1 / len(sample.minima)))


def _compute_offset(first: PixelStatistics, second: PixelStatistics) -> float:
    """How far a majority of the images of `first` reaches beyond every image of `second`."""
    fraction = _compute_majority(second)
    low, high = _get_range(second)
    below = low - np.quantile(first.minima, fraction)
    above = np.quantile(first.maxima, 1 - fraction) - high
    return float(max(below, above))
