"""Errors that state how much memory or disk space a step needs."""

import logging
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import psutil

from ..errors import InputError
from .images import IMAGE_SIZE, Images

logger = logging.getLogger(__name__)

GIB = 2**30


def format_bytes(byte_count: int) -> str:
    return f"{byte_count / GIB:.1f} GiB" if byte_count >= GIB else f"{byte_count / 2**20:.1f} MiB"


@contextmanager
def require_memory(byte_count: int, action: str) -> Iterator[None]:
    """Raise InputError if `byte_count` is not available, or if an allocation fails in the block."""
    message = f"{action} needs about {format_bytes(byte_count)} of additional memory"
    available = psutil.virtual_memory().available + psutil.swap_memory().free
    if byte_count > available:
        raise InputError(f"out of memory: {message}, and {format_bytes(available)} is available")
    if byte_count > GIB:  # past a container's limit, the kernel kills the process without a message
        logger.info(message)
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and "allocate" not in str(error):  # torch's MemoryError
            raise
        raise InputError(f"out of memory: {message}; raise the process's memory limit") from error


def require_resizing_memory(image_count: int, channels: int) -> AbstractContextManager[None]:
    """`require_memory` for two float32 copies of the resized images."""
    byte_count = 2 * 4 * image_count * IMAGE_SIZE**2 * channels
    action = f"resizing {image_count:,} images to {IMAGE_SIZE}x{IMAGE_SIZE}"
    return require_memory(byte_count, action)


def require_output_memory(*splits: Images) -> AbstractContextManager[None]:
    """`require_memory` for the float16 arrays that preprocessing returns."""
    image_count = sum(len(images.labels) for images in splits)
    byte_count = 2 * image_count * IMAGE_SIZE**2 * splits[0].pixels.shape[-1]
    return require_memory(byte_count, f"preprocessing {image_count:,} images")


@contextmanager
def require_disk_space(byte_count: int, cache_dir: Path) -> Iterator[None]:
    """Turn a failed write to `cache_dir` into an InputError."""
    free_bytes = shutil.disk_usage(cache_dir).free
    try:
        yield
    except OSError as error:
        raise InputError(
            f"cannot write the prepared data to {cache_dir}: {error.strerror}. It needs "
            f"{format_bytes(byte_count)}, and the disk has {format_bytes(free_bytes)} free. "
            "Free some space, or set cache_dir to another directory"
        ) from error
