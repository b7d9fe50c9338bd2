"""Atomic writes and file locks: a kill or a full disk never leaves a partial file."""

import errno
import logging
import os
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock, Timeout

from ..errors import InputError

logger = logging.getLogger(__name__)


@contextmanager
def open_atomically(path: Path) -> Iterator[BinaryIO]:
    """Open a temporary file that replaces `path` once it is complete and synced."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        with temporary_path.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
    finally:
        temporary_path.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes) -> None:
    with open_atomically(path) as file:
        file.write(content)


def rename_with_suffix(path: Path, suffix: str) -> Path:
    """Keep a file that would be overwritten, as `<name>.<suffix>-<time>`."""
    return path.rename(path.with_name(f"{path.name}.{suffix}-{time.strftime('%Y%m%d-%H%M%S')}"))


def try_lock(path: Path) -> FileLock | None:
    """Acquire a lock that dies with its process. None if another holder has it."""
    lock = FileLock(path, fallback_to_soft=False)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        return None
    except OSError as error:
        if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
            raise
        raise InputError(
            f"cannot lock {path}: its file system does not support flock. "
            "Set results_dir and cache_dir to directories on one that does"
        ) from error
    return lock


@contextmanager
def hold_lock(path: Path, waiting_message: str) -> Iterator[None]:
    if not (lock := try_lock(path)):
        logger.info(waiting_message)
        lock = FileLock(path, fallback_to_soft=False)
        lock.acquire(poll_interval=0.2)
    try:
        yield
    finally:
        lock.release()
