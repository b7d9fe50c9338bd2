"""Held-out splits, and duplicate images."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sample_data import GRAY, LABELS, prepare_custom, save_npz

from sd_repro.experiments.data.images import select_holdout
from sd_repro.experiments.errors import InputError


def test_a_fifth_of_each_class_is_held_out():
    labels = np.repeat([0, 1, 2, 3], [100, 50, 2, 1])
    assert np.bincount(labels[select_holdout(labels)], minlength=4).tolist() == [20, 10, 1, 0]


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 8)), min_size=1, max_size=40))
def test_holdout_separates_no_duplicates_and_leaves_every_class(examples):
    labels, hashes = np.array(examples).T
    mask = select_holdout(labels, hashes)
    assert set(hashes[mask]).isdisjoint(hashes[~mask])
    assert set(labels[~mask]) == set(labels)


@given(st.lists(st.integers(0, 3), min_size=1, max_size=40))
def test_distinct_hashes_do_not_affect_the_holdout(labels):
    hashes = np.random.default_rng(0).permutation(len(labels))
    assert np.array_equal(
        select_holdout(np.array(labels), hashes), select_holdout(np.array(labels))
    )


@pytest.mark.parametrize(
    ("split", "has_test", "expected_sizes"),
    [("test", False, (160, 40)), ("val", False, (128, 32)), ("val", True, (160, 40))],
)
def test_duplicates_stay_on_one_side(split, has_test, expected_sizes):
    x = np.random.default_rng(0).integers(0, 256, (50, 8, 8), dtype=np.uint8)
    test_arrays = {"x_test": 255 - x, "y_test": np.arange(50) % 2} if has_test else {}
    np.savez("set.npz", x=np.tile(x, (4, 1, 1)), y=np.arange(200) % 2, **test_arrays)
    prepared = prepare_custom("set.npz", split)
    train, evaluation = (
        {i.numpy().tobytes() for i in part.images} for part in prepared.load("cpu")
    )
    assert train.isdisjoint(evaluation)
    assert (prepared.info.train_size, prepared.info.eval_size) == expected_sizes


def test_overlap_of_given_splits_is_reported():
    assert prepare_custom(save_npz()).info.notes == ()
    info = prepare_custom(save_npz(path="overlap.npz", x_test=GRAY[11:17])).info
    assert info.notes == ("4 of the 6 test images are also training images",)


@pytest.mark.parametrize(
    ("split", "y_test", "name"), [("test", None, "test"), ("val", LABELS[15:], "validation")]
)
def test_too_few_distinct_images_are_refused(split, y_test, name):
    with pytest.raises(InputError, match=f"cannot hold out a {name} split"):
        prepare_custom(save_npz(GRAY[LABELS], y_test=y_test), split)
