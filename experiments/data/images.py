"""The interface of a data set, and the rule that selects held-out images."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Part = Literal["train", "test"]
# The scale onto which image files are decoded. None for arrays: a file then keeps its own scale.
BitDepth = Literal[8, 16] | None

IMAGE_SIZE = 32  # the height and width of every network's input
DIGITS = tuple("0123456789")


@dataclass(frozen=True)
class PixelEncoding:
    """How a user's data set stores its pixels."""

    low: float  # the value that becomes 0
    high: float  # the value that becomes 255
    is_quantized: bool  # whether there are at most 256 distinct values
    has_color: bool
    has_transparency: bool
    clip_range: tuple[float, float] | None
    bit_depth: BitDepth


@dataclass(frozen=True)
class Images:
    pixels: Array  # (N, H, W, C), on a scale of 0 to 255
    labels: Array  # (N,), indices into `classes`
    classes: tuple[str, ...] = DIGITS
    unofficial: str | None = None  # how these differ from the published data set, if they do
    notes: tuple[str, ...] = ()  # printed by every run
    original_shape: str | None = None  # if the source has resized the images
    is_benchmark: bool = False  # a published benchmark is not searched for duplicates
    encoding: PixelEncoding | None = None  # if the source has converted the stored pixels

    def subset(self, indices: Array) -> "Images":
        return replace(self, pixels=self.pixels[indices], labels=self.labels[indices])


class Source(Protocol):
    """A data set. Its `train` part is always read first, and its `test` part only if needed."""

    def files(self, root: Path, part: Part) -> list[Path]:
        """The files of a part. When one changes, the part is read again."""

    def read(self, root: Path, part: Part) -> Images:
        """Read a part, downloading it into the data directory `root` if necessary."""


def hash_images(pixels: Array) -> Array:
    """The SHA-256 digest of each image."""
    return np.array([hashlib.sha256(image.tobytes()).digest() for image in pixels], dtype="S32")


def select_holdout(labels: Array, hashes: Array | None = None) -> Array:
    """A deterministic mask of a fifth of each class, which never covers a whole class.

    Images with equal `hashes` count once, and are either all selected or all unselected.
    """
    keys = np.arange(len(labels)) if hashes is None else hashes
    _, first_indices, groups = np.unique(keys, return_index=True, return_inverse=True)
    order = np.random.RandomState(0).permutation(len(first_indices))  # NumPy freezes this stream
    representatives = np.sort(first_indices)[order]
    representative_labels = labels[representatives]
    is_selected = np.zeros(len(first_indices), dtype=bool)
    for label in np.unique(representative_labels):
        members = representatives[representative_labels == label]
        count = min(max(1, round(len(members) / 5)), len(members) - 1)
        is_selected[groups[members[:count]]] = True
    # A class may consist only of duplicates of images that were selected under other labels.
    is_covered = ~np.isin(labels, labels[~is_selected[groups]])
    is_selected[groups[is_covered]] = False
    mask: Array = is_selected[groups]
    return mask
