"""The interface of the readers of a user's files, and their limits."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple, Protocol

from ..errors import InputError
from .images import Array, BitDepth, Part

MAX_IMAGES = 250_000  # per split


class RawSplit(NamedTuple):
    """A split as it is stored. The names identify it in error messages."""

    pixels_name: str
    labels_name: str
    labels: list[str]
    sizes: set[tuple[int, int]]  # each distinct (height, width)
    iterate_batches: Callable[[], Iterable[Array]]  # (N, H, W, C), C in (1, 3, 4), on any scale
    bit_depth: BitDepth = None


class Reader(Protocol):
    paths: list[Path]  # every file that can affect the result
    has_test: bool
    notes: list[str]

    def read_split(self, part: Part) -> RawSplit: ...


def check_image_count(name: object, count: int) -> None:
    if count > MAX_IMAGES:
        raise InputError(f"{name} has {count:,} images, over the limit of {MAX_IMAGES:,}")
