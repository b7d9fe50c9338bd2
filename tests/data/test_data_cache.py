"""Fingerprints, cache entries, argument checks and resource errors."""

import os
import pickle
import resource
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from sample_data import (
    COLOR,
    GRAY,
    ROOT,
    create_config,
    prepare_config,
    prepare_custom,
    save_images,
    save_npz,
)

from sd_repro.experiments.config.schema import Component, DatasetMeta
from sd_repro.experiments.data import cache
from sd_repro.experiments.data.cache import check_dataset
from sd_repro.experiments.data.images import Images
from sd_repro.experiments.errors import InputError

# Resizing may round differently on another machine, so these images need none.
SQUARE = COLOR[:, :32, :32]
CONTINUOUS = np.random.RandomState(2).randint(500, 60000, (21, 32, 32)).astype(np.uint16)


def create_custom_config(path, **arguments):
    return create_config("custom.Custom", path=path and str(path), **arguments)


RELEASED_DATASETS = {
    "mnist5k": lambda: create_config("offline.Mnist5k"),
    "generated": lambda: create_config("offline.Generated", images=60, channels=3),
    "npz": lambda: create_custom_config(save_npz(SQUARE)),
    "floats without test": lambda: create_custom_config(
        save_npz(CONTINUOUS / 7, x_test=None, y_test=None)
    ),
    "16-bit png": lambda: create_custom_config(save_images(x=CONTINUOUS)),
    "16-bit pgm": lambda: create_custom_config(
        save_images("{split}/{label}/{n}.pgm", x=CONTINUOUS)
    ),
}


@pytest.mark.parametrize(
    ("name", "test_fingerprint", "val_fingerprint"),
    [
        ("mnist5k", "1db11e3c62c7f248", "9bea11e52e1a59bd"),
        ("generated", "6120ce085c3f1c53", "8d2f14d18a8d4ff7"),
        ("npz", "fc9dcdb5e82febe4", "3e88049862bdcdf9"),
        ("floats without test", "b6df1755265bff9a", "a9a67a804e473bdb"),
        ("16-bit png", "e35be716848276d8", "b6df1755265bff9a"),
        ("16-bit pgm", "e35be716848276d8", "b6df1755265bff9a"),
    ],
)
def test_fingerprints_equal_those_of_release_0_3_0(name, test_fingerprint, val_fingerprint):
    config = RELEASED_DATASETS[name]()
    assert prepare_config(config, "test").info.fingerprint == test_fingerprint
    assert prepare_config(config, "val").info.fingerprint == val_fingerprint


def test_prepared_dataset_is_picklable_and_loads_typed_tensors():
    train, evaluation = pickle.loads(pickle.dumps(prepare_custom(save_npz(COLOR)))).load("cpu")
    assert (train.images.shape, train.images.dtype) == ((15, 32, 32, 3), torch.float16)
    assert (evaluation.labels.shape, evaluation.labels.dtype) == ((6,), torch.int64)


def test_entry_is_reused_regardless_of_the_fingerprint_argument(monkeypatch):
    expected = prepare_custom(save_npz())
    monkeypatch.delattr(cache, "preprocess")
    assert prepare_custom("set.npz", fingerprint=expected.info.fingerprint) == expected


@pytest.mark.parametrize("name", ["train_images.npy", "index.json"])
def test_damaged_entry_is_rebuilt(name):
    path = prepare_custom(save_npz()).directory / name
    expected = path.read_bytes()
    os.truncate(path, 100)
    prepare_custom("set.npz")
    assert path.read_bytes() == expected


def test_added_test_split_invalidates_the_validation_entry():
    assert prepare_custom(save_images(test=None), "val").info.train_size == 9
    assert prepare_custom(save_images(None, "test/{label}/{n}.png"), "val").info.train_size == 12


@pytest.mark.parametrize(
    ("target", "arguments", "message"),
    [
        ("offline.Mnist5k", {"fraction": 0.1}, "unknown sample argument 'fraction'; choose"),
        ("offline.Mnist5k", {"recipe": "pca"}, "unknown dataset.recipe 'pca'"),
        ("official.Mnist", {"mirrors": [], "retries": -1}, "dataset.retries .* got -1"),
        ("official.Mnist", {"mirrors": [], "timeout": "long"}, "dataset.timeout .* got 'long'"),
        ("official.Mnist", {"mirrors": ["/mnt/mnist"]}, "URLs, got '/mnt/mnist'"),
        ("official.Svhn", {"mirrors": [], "extra": 2}, "dataset.extra .* got 2"),
        ("custom.Custom", {"path": None}, "add dataset.path="),
        ("custom.Custom", {"path": ".", "channel_axis": 1}, "unknown dataset.channel_axis 1"),
        ("custom.Custom", {"path": ".", "pixel_range": [1, 0]}, r"pixel_range .* got \[1, 0\]"),
        ("custom.Custom", {"path": "set.npz", "layout": "LABEL/*"}, "holds arrays"),
    ],
)
def test_check_dataset_names_an_invalid_argument(target, arguments, message):
    save_npz()
    with pytest.raises(InputError, match=message):
        check_dataset(create_config(target, **arguments))


def test_check_dataset_opens_no_image():
    for file in save_images().rglob("*.png"):
        file.write_text("damaged")
    config = create_custom_config(ROOT)
    check_dataset(config)
    with pytest.raises(InputError, match="cannot read the image"):
        prepare_config(config)


@dataclass
class UserSource:
    """Ten distinct images per part, each three times."""

    first_label: int = 0
    has_channel_axis: bool = True

    def files(self, root, part):
        return []

    def read(self, root, part):
        indices = np.arange(30) % 10
        pixels = GRAY[indices + 10 if part == "test" else indices]
        pixels = pixels if self.has_channel_axis else pixels[..., 0]
        return Images(pixels, indices % 2 + self.first_label, ("even", "odd"))


def prepare_user_source(split, **arguments):
    config = Component("mine", f"{__name__}.UserSource", arguments, DatasetMeta())
    return prepare_config(config, split)


def test_user_source_keeps_duplicates_on_one_side():
    _, evaluation = prepare_user_source("val").load("cpu")
    assert evaluation.images.unique(dim=0, return_counts=True)[1].tolist() == [3, 3]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"first_label": 1}, "the label 2; expected"),
        ({"has_channel_axis": False}, r"\(30, 12, 9\)"),
    ],
)
def test_invalid_user_source_names_the_cause(arguments, message):
    with pytest.raises(InputError, match=message):
        prepare_user_source("test", **arguments)


@contextmanager
def limit_resource(kind, value):
    original_limits = resource.getrlimit(kind)
    resource.setrlimit(kind, (value, original_limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(kind, original_limits)


def save_tiny_images(count):
    x = np.random.default_rng(0).integers(0, 256, (count, 2, 2, 3), dtype=np.uint8)
    np.savez("tiny.npz", x=x, y=np.arange(count) % 2)
    return "tiny.npz"


def test_failed_write_states_the_cause_and_the_size_and_leaves_no_entry():
    path = save_tiny_images(512)
    message = r"cache: File too large\. It needs 3\.0 MiB.*set cache_dir"
    with pytest.raises(InputError, match=message), limit_resource(resource.RLIMIT_FSIZE, 2**20):
        prepare_custom(path)
    assert [entry for entry in Path("cache").iterdir() if entry.is_dir()] == []


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")
def test_memory_limit_states_the_required_memory():
    path, limit = save_tiny_images(200_000), psutil.Process().memory_info().vms + 2**30
    message = r"out of memory: resizing 200,000 images to 32x32 needs about 4\.6 GiB"
    with pytest.raises(InputError, match=message), limit_resource(resource.RLIMIT_AS, limit):
        prepare_custom(path)


def test_failed_torch_allocation_states_the_required_memory(monkeypatch):
    monkeypatch.setattr(
        cache, "preprocess", lambda *arguments: torch.empty(2**60, dtype=torch.int8)
    )
    with pytest.raises(InputError, match=r"preprocessing 512 images needs about 3\.0 MiB"):
        prepare_custom(save_tiny_images(512))
