"""The IDX format, in which MNIST and its derivatives are published."""

import gzip
from pathlib import Path

import numpy as np

from .images import Array


def read_idx(path: Path) -> Array:
    content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    shape = np.frombuffer(content, ">u4", count=content[3], offset=4)
    return np.frombuffer(content, np.uint8, offset=4 + shape.nbytes).reshape(shape.tolist())
