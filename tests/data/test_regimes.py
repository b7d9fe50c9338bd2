"""dataset.train_fraction and dataset.label_noise."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sample_data import create_config, prepare_config
from scipy import stats

from sd_repro.experiments.data.regimes import corrupt_labels, select_fraction
from sd_repro.experiments.errors import InputError

LABEL_LISTS = st.lists(st.integers(0, 4), min_size=1, max_size=200).map(np.array)
FRACTION_PAIRS = st.lists(st.floats(0.001, 1), min_size=2, max_size=2).map(sorted)


def prepare_generated(split="test", **arguments):
    config = create_config("offline.Generated", images=200, channels=1, **arguments)
    return prepare_config(config, split)


@given(LABEL_LISTS, FRACTION_PAIRS)
def test_fractions_are_stratified_and_nested(labels, fractions):
    smaller, larger = (select_fraction(labels, fraction) for fraction in fractions)
    assert set(smaller) <= set(larger) and (np.diff(larger) > 0).all()
    for label in set(labels):
        expected_count = max(1, fractions[0] * (labels == label).sum())
        assert abs((labels[smaller] == label).sum() - expected_count) <= 0.5


@given(LABEL_LISTS, FRACTION_PAIRS)
def test_noise_is_exact_and_nested(labels, fractions):
    indices = np.arange(len(labels))
    less, more = (corrupt_labels(labels, indices, fraction, 5) for fraction in fractions)
    is_wrong = less != labels
    assert abs(is_wrong.sum() - fractions[0] * len(labels)) <= 0.5
    assert np.array_equal(less[is_wrong], more[is_wrong]) and set(more) <= set(range(5))


def test_wrong_labels_are_uniform_over_the_other_classes():
    labels = np.arange(8000) % 5
    noisy_labels = corrupt_labels(labels, np.arange(8000), 0.5, 5)
    counts = stats.contingency.crosstab(labels, noisy_labels).count
    assert stats.chisquare(counts[~np.eye(5, dtype=bool)]).pvalue > 0.01


@pytest.mark.parametrize(("split", "train_size"), [("test", 50), ("val", 40)])
def test_only_the_trained_images_change_and_the_recipe_is_fitted_on_them(split, train_size):
    full_train, full_eval = prepare_generated(split, recipe="centered").load("cpu")
    arguments = {"recipe": "centered", "train_fraction": 0.25}
    clean_train, _ = prepare_generated(split, **arguments).load("cpu")
    noisy = prepare_generated(split, **arguments, label_noise=0.2)
    train, evaluation = noisy.load("cpu")
    assert clean_train.labels.bincount().tolist() == [train_size // 10] * 10
    assert (train.labels != clean_train.labels).sum() == train_size // 5
    assert train.images.equal(clean_train.images) and evaluation.labels.equal(full_eval.labels)
    assert train.images.float().mean(0).abs().max() < 0.1
    assert (evaluation.images - full_eval.images).float().std(0).max() < 0.2  # another mean image
    assert f"{train_size} of {len(full_train.labels)} images" in noisy.info.notes[0]


def test_neutral_values_share_the_cache_entry():
    expected = prepare_generated()
    assert prepare_generated(train_fraction=1.0, label_noise=0) == expected
    assert prepare_generated(train_fraction=None, label_noise=None) == expected
    assert prepare_generated(label_noise=0.1).info.fingerprint != expected.info.fingerprint


@pytest.mark.parametrize(
    ("name", "value"),
    [("train_fraction", 0), ("train_fraction", 10), ("label_noise", -0.1), ("label_noise", "20%")],
)
def test_invalid_value_is_named(name, value):
    with pytest.raises(InputError, match=f"dataset.{name} must .* got '?{value}"):
        prepare_generated(**{name: value})
