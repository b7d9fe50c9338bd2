"""Reading images and labels from .npz, .npy and IDX files."""

import re
import zipfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..errors import InputError
from .array_values import convert_images, convert_labels
from .idx import read_idx
from .images import IMAGE_SIZE, Array, Part
from .names import (
    LABEL_WORDS,
    PIXEL_WORDS,
    format_names,
    parse_qualifiers,
    parse_split,
    parse_words,
    select_base_name,
)
from .readers import RawSplit, check_image_count
from .resources import format_bytes, require_memory

MAX_BYTES = 4 * 2**30  # per file, uncompressed
MAX_ARRAY_FILES = 100

_ARRAY_SUFFIX = re.compile(r"(\.np[yz]|[-.]idx\d-ubyte(\.gz)?)$", re.IGNORECASE)
_BATCH_VALUES = 2**22


class _StoredArray(NamedTuple):
    path: Path
    key: str | None  # within an .npz file
    byte_count: int

    def __str__(self) -> str:
        return f"{self.path}: {self.key}" if self.key else str(self.path)


def is_array_file(path: Path) -> bool:
    return bool(_ARRAY_SUFFIX.search(path.name))


class ArrayReader:
    """`root` is one .npz file, or a directory with the array files `paths`."""

    def __init__(self, root: Path, paths: list[Path], channel_axis: str | None) -> None:
        self.root, self.paths, self.channel_axis = root, paths, channel_axis
        if len(paths) > MAX_ARRAY_FILES:
            raise InputError(
                f"{root} has {len(paths):,} array files, over the limit of {MAX_ARRAY_FILES}; "
                "stack the images into x_train.npy and their labels into y_train.npy"
            )
        self.arrays = {name: array for path in paths for name, array in self._list_arrays(path)}
        train_names = self._find_pair("train") or self._find_pair(None)
        if not train_names and list(self.arrays) == ["arr_0", "arr_1"]:  # np.savez(path, x, y)
            train_names = ("arr_0", "arr_1")
        if not train_names:
            raise InputError(
                f"{root} holds {format_names(self.arrays, 12) or 'no arrays'}; expected training "
                "images and labels, named like x_train and y_train, or images and labels"
            )
        self.names: dict[Part, tuple[str, str]] = {"train": train_names}
        self.notes: list[str] = []
        if test_names := self._find_pair("test", train_names):
            self.names["test"] = test_names
        elif val_names := self._find_pair("val", train_names):
            self.names["test"] = val_names
            self.notes.append("the validation split serves as the test split")
        self.has_test = "test" in self.names
        if unused_names := set(self.arrays).difference(*self.names.values()):
            self.notes.append(f"ignored the arrays {format_names(unused_names)}")

    def read_split(self, part: Part) -> RawSplit:
        stored_pixels, stored_labels = (self.arrays[name] for name in self.names[part])
        labels = convert_labels(_load_array(stored_labels), str(stored_labels))
        array = _load_array(stored_pixels)
        if len(array) != len(labels):
            raise InputError(
                f"{stored_pixels} has {len(array):,} images (shape {array.shape}), "
                f"but {self.names[part][1]} has {len(labels):,} labels"
            )
        images = convert_images(array, str(stored_pixels), self.channel_axis)
        height, width = images.shape[1:3]
        if array.ndim == 2 and part == "train":
            self.notes.append(
                f"rows of {array.shape[1]:,} values are read as {height}x{width} images"
            )
        batch_size = max(1, _BATCH_VALUES // max(images[0].size, 3 * IMAGE_SIZE**2))
        batches = [images[i : i + batch_size] for i in range(0, len(images), batch_size)]
        return RawSplit(
            str(stored_pixels), str(stored_labels), labels, {(height, width)}, lambda: batches
        )

    def _list_arrays(self, path: Path) -> list[tuple[str, _StoredArray]]:
        """Each array under a name such as `x_train`, `train/images` or `train-imgs/arr_0`."""
        stem = _ARRAY_SUFFIX.sub("", path.relative_to(self.root).as_posix())
        if path != self.root and path.suffix.lower() != ".npz":
            arrays = [(stem, _StoredArray(path, None, path.stat().st_size))]
        else:
            try:
                with zipfile.ZipFile(path) as archive:
                    sizes = {m.filename.removesuffix(".npy"): m.file_size for m in archive.filelist}
            except zipfile.BadZipFile as error:
                raise InputError(f"{path} is not a complete .npz file") from error
            prefix = "" if path == self.root else f"{stem}/"
            arrays = [(prefix + key, _StoredArray(path, key, size)) for key, size in sizes.items()]
        if (byte_count := sum(array.byte_count for _, array in arrays)) > MAX_BYTES:
            raise InputError(
                f"{path} holds {format_bytes(byte_count)}, "
                f"over the limit of {format_bytes(MAX_BYTES)}"
            )
        return arrays

    def _find_pair(
        self, split: str | None, train_names: tuple[str, str] | None = None
    ) -> tuple[str, str] | None:
        """The names of the pixels and labels of `split`, with the qualifiers of `train_names`."""
        pair = []
        for index, role in enumerate(("pixels", "labels")):
            names = [n for n in self.arrays if (_parse_role(n), parse_split(n)) == (role, split)]
            if train_names:
                qualifiers = parse_qualifiers(train_names[index])
                names = [name for name in names if parse_qualifiers(name) == qualifiers]
            if not names:
                return None
            pair.append(select_base_name(names, self.root, "remove or rename one"))
        return pair[0], pair[1]


def _parse_role(name: str) -> str | None:
    """Whether an array holds pixels or labels. Its key takes precedence over its file's name."""
    for component in reversed(name.split("/")):
        words = set(parse_words(component))
        if words & {"names", "ids", "paths", "mean", "std"}:
            return None
        if words.intersection(LABEL_WORDS):
            return "labels"
        if words.intersection(PIXEL_WORDS):
            return "pixels"
    return None


def _load_array(stored: _StoredArray) -> Array:
    with require_memory(stored.byte_count, f"loading {stored}"):
        try:
            array = np.atleast_1d(_read_array(stored))
        except MemoryError:
            raise
        except Exception as error:  # a damaged file can raise any exception
            pickled = "it holds Python objects, which are never unpickled; save numbers or strings"
            cause = pickled if "allow_pickle" in str(error) else error
            raise InputError(f"cannot read {stored}: {cause}") from error
    check_image_count(stored, len(array))
    if not array.size:
        raise InputError(f"{stored} is empty")
    if array.dtype.kind == "f" and not np.isfinite([array.min(), array.max()]).all():
        index = next(index for index, row in enumerate(array) if not np.isfinite(row).all())
        raise InputError(f"{stored}[{index}] contains NaN or infinity")
    return array


def _read_array(stored: _StoredArray) -> Array:
    if stored.key:
        with np.load(stored.path, allow_pickle=False) as archive:
            return np.asarray(archive[stored.key])
    if stored.path.suffix.lower() == ".npy":
        return np.asarray(np.load(stored.path, allow_pickle=False))
    return read_idx(stored.path)
