"""Decoding image files with Pillow, onto one scale."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from PIL import Image, ImageOps

from ..errors import InputError
from .images import Array, BitDepth

MAX_PIXELS = 50_000_000  # per image

# Pillow only identifies these formats, or needs an external program to decode them.
_EXCLUDED_FORMATS = ("BUFR", "EPS", "GRIB", "HDF5", "IPTC", "MPEG", "WMF")
_FORMATS_BY_SUFFIX = {
    suffix: name
    for suffix, name in Image.registered_extensions().items()
    if name in Image.OPEN and name not in _EXCLUDED_FORMATS
}
# Pillow tries these in order, so the common ones come first.
_FORMATS = [
    n for n in dict.fromkeys(["PNG", "JPEG", *Image.ID]) if n in _FORMATS_BY_SUFFIX.values()
]
# Photos in these formats cause an error, so that they are not skipped as unrelated files.
_UNSUPPORTED_SUFFIXES = (".heic", ".heif", ".jxl")


class ImageHeader(NamedTuple):
    size: tuple[int, int]  # (height, width)
    bit_depth: Literal[8, 16, 32]  # 32-bit integers and floats have no fixed scale
    format: str | None


def is_image_file(path: Path) -> bool:
    suffix = path.suffix.lower()
    return suffix in _FORMATS_BY_SUFFIX or suffix in _UNSUPPORTED_SUFFIXES


def read_header(path: Path) -> ImageHeader:
    with _open_image(path) as image:
        return ImageHeader((image.height, image.width), _get_bit_depth(image), image.format)


def convert_to_array(image: Image.Image, bit_depth: int = 8) -> Array:
    """A batch (1, H, W, C) of gray, RGB or RGBA pixels."""
    if bit_depth == 8 and image.mode != "L":
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    return np.atleast_3d(np.asarray(image))[None]


def decode_image(path: Path, target_depth: BitDepth) -> Array:
    """A batch (1, H, W, C). 8-bit and 16-bit files are converted to the scale of `target_depth`."""
    with _open_image(path) as image:
        bit_depth = _get_bit_depth(image)
        ImageOps.exif_transpose(image, in_place=True)
        pixels = convert_to_array(image, bit_depth)
        if bit_depth == 32 and not np.isfinite(pixels).all():
            raise ValueError("it contains NaN or infinity")
    if bit_depth in (32, target_depth) or target_depth is None:
        return pixels
    return pixels / 257 if bit_depth == 16 else pixels * 257.0


@contextmanager
def _open_image(path: Path) -> Iterator[Image.Image]:
    try:
        if path.suffix.lower() in _UNSUPPORTED_SUFFIXES:
            raise ValueError(f"{path.suffix} is not supported; convert it to PNG or JPEG")
        with Image.open(path, formats=_FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                size = f"{image.width}x{image.height}"
                raise ValueError(f"{size} is over the limit of {MAX_PIXELS:,} pixels")
            yield image
    except MemoryError:
        raise
    except Exception as error:  # a damaged file can raise any exception
        raise InputError(f"cannot read the image {path}: {error}") from error


def _get_bit_depth(image: Image.Image) -> Literal[8, 16, 32]:
    # Pillow opens a 16-bit PGM file in its 32-bit mode, scaled to 65,535.
    if image.mode.startswith("I;16") or (image.mode, image.format) == ("I", "PPM"):
        return 16
    return 32 if image.mode in ("I", "F") else 8
