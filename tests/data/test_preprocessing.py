"""Each recipe, compared with NumPy, SciPy or Pillow."""

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import linalg, ndimage

from sd_repro.experiments.data import preprocessing
from sd_repro.experiments.data.preprocessing import RECIPES, Preprocessor, preprocess


def create_images(count, channels=3, side=32, seed=0):
    random = np.random.default_rng(seed)
    smooth = ndimage.gaussian_filter(
        random.normal(size=(count, side, side, channels)), (0, 1, 1, 0)
    )
    return (128 + smooth * random.uniform(30, 300, (count, 1, 1, 1))).clip(0, 255).astype(np.uint8)


def assert_recipe(recipe, train, evaluation, expected_train, expected_eval):
    *arrays, _ = preprocess(recipe, train, evaluation)
    for actual, expected in zip(arrays, (expected_train, expected_eval), strict=True):
        assert actual.dtype == np.float16
        np.testing.assert_allclose(actual, expected / expected_train.std(), atol=5e-3, rtol=3e-3)


@pytest.fixture(autouse=True)
def _use_small_chunks(monkeypatch):
    monkeypatch.setattr(preprocessing, "CHUNK_SIZE", 16)


def test_mnist_is_resized_bilinearly_and_centered():
    def resize_images(images):
        gray = [Image.fromarray(image[..., 0].astype(np.float32)) for image in images]
        return np.array([image.resize((32, 32), Image.BILINEAR) for image in gray])[..., None]

    train, evaluation = create_images(40, 1, 28), create_images(5, 1, 28, seed=1)
    mean = resize_images(train).mean(0)
    assert_recipe(
        "mean", train, evaluation, resize_images(train) - mean, resize_images(evaluation) - mean
    )


def test_contrast_normalization_and_zca():
    train, evaluation = create_images(60, 1), create_images(5, 1, seed=1)
    rows = [(x - train.mean(0)).reshape(len(x), -1) for x in (train, evaluation)]
    stds = [x.std(1, ddof=1, keepdims=True) for x in rows]
    assert stds[0].min() < 40 < stds[0].max()
    rows = [
        (x - x.mean(1, keepdims=True)) * stds[0].mean() / np.maximum(s, 40)
        for x, s in zip(rows, stds, strict=True)
    ]
    values, vectors = linalg.eigh(np.cov(rows[0].T, bias=True))  # of rank 59 in 1,024
    gains = np.sqrt(values.mean()) / np.maximum(np.sqrt(np.abs(values)), 10)
    whitened = [(x @ vectors @ np.diag(gains) @ vectors.T).reshape(-1, 32, 32, 1) for x in rows]
    assert_recipe("zca", train, evaluation, *whitened)


def test_local_contrast_normalization():
    def blur_images(x):
        return ndimage.gaussian_filter(x, 2, radius=3, mode="mirror", axes=(1, 2))

    def normalize_images(x):
        centered = x - blur_images(x)
        deviation = np.sqrt(blur_images(centered**2))
        return centered / np.maximum(deviation, deviation.mean((1, 2), keepdims=True))

    train, evaluation = create_images(40), create_images(5, seed=1)
    assert_recipe(
        "lcn",
        train,
        evaluation,
        *(normalize_images(x - train.mean(0)) for x in (train, evaluation)),
    )


@pytest.mark.parametrize("recipe", ["mean", "zca", "lcn"])
def test_constant_images_stay_finite(recipe):
    flat = np.full((4, 32, 32, 1), 7, np.uint8)
    for train in (flat, np.concatenate([flat, create_images(2, 1)])):
        *arrays, _ = preprocess(recipe, train, create_images(2, 1))
        assert all(np.isfinite(x).all() for x in arrays)


@pytest.mark.parametrize(
    ("recipe", "scaled_recipe"), [("centered", "mean"), ("zca_unscaled", "zca")]
)
def test_unscaled_recipes_omit_only_the_division(recipe, scaled_recipe):
    train = create_images(30, 1)
    images = preprocess(recipe, train, train)[0].astype(np.float64)
    assert images.std() > 5
    assert_recipe(scaled_recipe, train, train, images, images)


@pytest.mark.parametrize("recipe", RECIPES)
def test_restored_preprocessor_reproduces_the_prepared_images(recipe):
    train, evaluation = create_images(30, 1, 28), create_images(5, 1, 28, seed=1)
    _, expected, fitted = preprocess(recipe, train, evaluation)
    restored = Preprocessor.from_state(fitted.export_state())
    batch = torch.from_numpy(evaluation).permute(0, 3, 1, 2).float()
    np.testing.assert_allclose(restored(batch).permute(0, 2, 3, 1), expected, 2e-3, 1e-5)
