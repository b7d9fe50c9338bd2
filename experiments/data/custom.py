"""A user's data set, converted to one form regardless of how it is stored."""

import math
from pathlib import Path

import numpy as np

from ..errors import InputError, check_choice
from .array_values import CHANNEL_AXES
from .class_labels import check_test_labels, check_training_labels
from .formats import EXPECTED_INPUT, create_reader
from .images import IMAGE_SIZE, Array, Images, Part, hash_images
from .pixel_encoding import compute_statistics, create_encoding, format_shapes, normalize_array
from .pixel_ranges import check_same_scale, check_training_range
from .readers import RawSplit
from .resources import require_resizing_memory
from .validation import hold_out_test_split


class Custom:
    """See configs/dataset/custom.yaml for the arguments."""

    def __init__(
        self,
        path: str | None,
        channel_axis: str | None = None,
        layout: str | None = None,
        label_column: str | None = None,
        pixel_range: list[float] | None = None,
    ) -> None:
        if path is None:
            raise InputError(f"add dataset.path=...; {EXPECTED_INPUT}")
        if channel_axis is not None:
            check_choice("dataset.channel_axis", channel_axis, CHANNEL_AXES)
        if pixel_range is not None and not _is_interval(pixel_range):
            raise InputError(
                f"dataset.pixel_range must be [low,high] with low < high, got {pixel_range!r}"
            )
        self.pixel_range = (float(pixel_range[0]), float(pixel_range[1])) if pixel_range else None
        label_column = None if label_column is None else str(label_column)
        root = Path(str(path)).expanduser().resolve()
        self.reader = create_reader(root, channel_axis, layout, label_column)

    def files(self, root: Path, part: Part) -> list[Path]:
        """All files count as training files: without a test split, the training split shrinks."""
        return self.reader.paths if part == "train" else []

    def read(self, root: Path, part: Part) -> Images:
        if part == "train":
            return self._read_training_images()
        return self._read_test_images() if self.reader.has_test else self.holdout

    def _read_training_images(self) -> Images:
        split = self._read_split("train")
        check_training_labels(split)
        self.statistics, self.train_name = (
            compute_statistics(split.iterate_batches()),
            split.pixels_name,
        )
        if not self.pixel_range:
            check_training_range(self.statistics, split.pixels_name)
        self.encoding = create_encoding(self.statistics, self.pixel_range, split.bit_depth)
        with require_resizing_memory(len(split.labels), self.statistics.channels):
            pixels, hashes = self._normalize_images(split)
            order = np.argsort(hashes, kind="stable")
            self.classes = tuple(dict.fromkeys(split.labels[index] for index in order))
            images = Images(
                pixels,
                self._encode_labels(split),
                self.classes,
                notes=tuple(self.reader.notes),
                original_shape=format_shapes(split.sizes, self.statistics.channels),
                encoding=self.encoding,
            )
            if self.reader.has_test:
                return images.subset(order)
            images, self.holdout = hold_out_test_split(images, order, hashes)
            return images

    def _read_test_images(self) -> Images:
        split = self._read_split("test")
        check_test_labels(split, self.classes)
        if not self.pixel_range:
            statistics = compute_statistics(split.iterate_batches())
            check_same_scale(self.statistics, self.train_name, statistics, split.pixels_name)
        with require_resizing_memory(len(split.labels), self.statistics.channels):
            pixels, hashes = self._normalize_images(split)
            images = Images(pixels, self._encode_labels(split), self.classes)
            return images.subset(np.argsort(hashes, kind="stable"))

    def _read_split(self, part: Part) -> RawSplit:
        split = self.reader.read_split(part)
        if not self.pixel_range:
            return split
        low, high = map(np.float64, self.pixel_range)
        return split._replace(
            iterate_batches=lambda: (batch.clip(low, high) for batch in split.iterate_batches())
        )

    def _normalize_images(self, split: RawSplit) -> tuple[Array, Array]:
        """The pixels, and the hashes that order them independently of file and label names."""
        shape = (len(split.labels), IMAGE_SIZE, IMAGE_SIZE, self.statistics.channels)
        pixels, start = np.empty(shape, np.float32), 0
        for batch in split.iterate_batches():
            pixels[start : start + len(batch)] = normalize_array(batch, self.encoding)
            start += len(batch)
        return pixels, hash_images(pixels)

    def _encode_labels(self, split: RawSplit) -> Array:
        indices = {name: index for index, name in enumerate(self.classes)}
        return np.array([indices[name] for name in split.labels])


def _is_interval(value: object) -> bool:
    match value:
        case [int() | float() as low, int() | float() as high]:
            return -math.inf < low < high < math.inf
    return False
