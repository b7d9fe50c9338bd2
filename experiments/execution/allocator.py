"""Tuning the memory allocator of a process that this project owns."""

import ctypes
import platform

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4


def retain_freed_memory() -> None:
    """Make glibc reuse large blocks. By default it maps them again, with page faults, each step."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
