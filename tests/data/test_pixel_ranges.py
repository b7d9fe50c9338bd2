"""Outliers, and splits on different scales."""

import numpy as np
import pytest
from sample_data import (
    COLOR,
    TRAIN_SIZE,
    prepare_custom,
    read_content,
    read_expected_content,
    save_npz,
)

from sd_repro.experiments.errors import InputError

FULL_RANGE = COLOR[:, :16, :16]
UNIT = FULL_RANGE / 255


@pytest.mark.parametrize(
    ("train", "test", "train_range", "test_range"),
    [
        (2 * UNIT - 1, UNIT, "-1 to 1", "0 to 1"),
        (UNIT, 2 * UNIT - 1, "0 to 1", "-1 to 1"),
        (UNIT - 0.5, UNIT, "-0.5 to 0.5", "0 to 1"),
        (FULL_RANGE, UNIT, "0 to 255", "0 to 1"),
        (UNIT, FULL_RANGE, "0 to 1", "0 to 255"),
        (FULL_RANGE, FULL_RANGE // 128, "0 to 255", "0 to 1"),
    ],
)
def test_scale_mismatch_names_both_ranges(train, test, train_range, test_range):
    message = f"x_test ranges from {test_range}, and .*x_train from {train_range}"
    with pytest.raises(InputError, match=message):
        prepare_custom(save_npz(train, x_test=test[TRAIN_SIZE:]))


@pytest.mark.parametrize(
    ("index", "value", "message"),
    [
        (np.s_[4, 1, 1], -9999, "x_train ranges from -9999 to 1, .* from 0 to 1 .* in image 4"),
        (np.s_[:, :3], -9999, "x_train ranges from -9999 to 1, .* from 0 to 1"),
        (np.s_[7], FULL_RANGE[7], "x_train ranges from 0 to 255, .* from 0 to 1 .* in image 7"),
        (np.s_[18, 1, 1], -9999, "x_test ranges from -9999 to 1"),
    ],
)
def test_outliers_are_named_and_pixel_range_clips_them(index, value, message):
    x = UNIT.copy()
    x[index] = value
    with pytest.raises(InputError, match=message + r".*pixel_range=\[0,1\]"):
        prepare_custom(save_npz(x))
    assert read_content("set.npz", pixel_range=[0, 1]) == read_expected_content(x.clip(0, 1))


def test_concatenation_of_two_scales_is_refused():
    with pytest.raises(InputError, match="x_train mixes scales: it ranges from 0 to 255, but 7 of"):
        prepare_custom(save_npz(np.concatenate([UNIT[:7], FULL_RANGE[7:]])))


DISTRIBUTIONS = {
    "normal": lambda random, shape: random.normal(size=shape),
    "heavy tail": lambda random, shape: random.lognormal(size=shape),
    "sparse binary": lambda random, shape: random.random(shape) < 0.01,
    "varying brightness": lambda random, shape: random.normal(
        random.random((shape[0], 1, 1)), 0.01, shape
    ),
    "varying contrast": lambda random, shape: (
        random.random(shape) * random.random((shape[0], 1, 1))
    ),
}


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
@pytest.mark.parametrize("test_size", [1, 3, 10, 60])
def test_samples_of_one_distribution_are_accepted(distribution, test_size):
    for seed in range(3):
        x = DISTRIBUTIONS[distribution](np.random.default_rng(seed), (60 + test_size, 8, 8))
        y = np.arange(len(x)) % 2
        np.savez(f"{seed}.npz", x_train=x[:60], y_train=y[:60], x_test=x[60:], y_test=y[60:])
        assert prepare_custom(f"{seed}.npz").info.eval_size == test_size


def test_darker_8_bit_test_images_are_accepted():
    path = save_npz(FULL_RANGE, x_test=FULL_RANGE[TRAIN_SIZE:] // 2)
    train, test = prepare_custom(path).load("cpu")
    assert test.images.float().mean() < train.images.float().mean() - 0.5
