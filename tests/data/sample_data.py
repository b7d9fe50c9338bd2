"""One small data set, and functions that save it in the forms that users have."""

from pathlib import Path

import numpy as np
from PIL import Image

from sd_repro.experiments.config.schema import Component, DatasetMeta
from sd_repro.experiments.data.cache import prepare_dataset

GRAY = np.random.RandomState(0).randint(10, 181, (21, 12, 9, 1)).astype(np.uint8)
COLOR = np.random.RandomState(1).randint(0, 256, (21, 40, 50, 3)).astype(np.uint8)
LABELS = np.arange(21) % 3
CLASSES = np.array(["zebra crossing", "café", "train"])
TRAIN_SIZE = 15
ROOT = Path("my images (v2)")


def create_config(target, **arguments):
    return Component("sample", f"sd_repro.experiments.data.{target}", arguments, DatasetMeta())


def prepare_config(config, split="test"):
    return prepare_dataset(config, split, Path("data").resolve(), Path("cache").resolve())


def prepare_custom(path, split="test", **arguments):
    return prepare_config(create_config("custom.Custom", path=str(path), **arguments), split)


def read_content(path, **arguments):
    """The fingerprint and the bytes of the preprocessed arrays."""
    prepared = prepare_custom(path, **arguments)
    arrays = [file.read_bytes() for file in sorted(prepared.directory.glob("*.npy"))]
    return prepared.info.fingerprint, arrays


def split_arrays(x=GRAY, y=LABELS):
    return x[:TRAIN_SIZE], y[:TRAIN_SIZE], x[TRAIN_SIZE:], y[TRAIN_SIZE:]


def save_npz(x=GRAY, y=LABELS, path="set.npz", **overrides):
    """An override of None omits the array."""
    arrays = dict(zip(["x_train", "y_train", "x_test", "y_test"], split_arrays(x, y), strict=True))
    np.savez(
        path, **{key: value for key, value in (arrays | overrides).items() if value is not None}
    )
    return path


def read_expected_content(x=GRAY, has_test=True):
    omitted = {} if has_test else {"x_test": None, "y_test": None}
    return read_content(save_npz(x, path="expected.npz", **omitted))


def format_fields(index):
    """The fields of the templates of `save_images` for one image."""
    split = "train" if index < TRAIN_SIZE else "test"
    return {"split": split, "label": CLASSES[LABELS[index]], "n": 99 - index, "parity": index % 2}


def save_image(pixels, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels.squeeze()).save(path)


def save_images(train="{split}/{label}/img {n}.png", test=..., x=GRAY):
    """Save under two path templates. `test` defaults to `train`, and None omits the test split."""
    templates = {"train": train, "test": train if test is ... else test}
    for index, pixels in enumerate(x):
        fields = format_fields(index)
        if template := templates[fields["split"]]:
            save_image(pixels, ROOT / template.format(**fields))
    return ROOT


def encode_idx(array):
    return bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.tobytes()
