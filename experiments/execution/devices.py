"""Choosing a device, and sharing a machine's GPUs and cores among workers."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import platformdirs
import torch

from ..config.options import RuntimeOptions
from ..errors import InputError
from ..storage.files import try_lock


class DeadlineExceededError(Exception):
    """`time_limit` has passed. The progress so far is saved."""


def resolve_device(name: str) -> torch.device:
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    if name == "auto":
        is_supported = accelerator and accelerator.type in ("cuda", "mps")
        return torch.device(accelerator.type if accelerator and is_supported else "cpu")
    available = ["cpu"]
    if accelerator:
        indices = range(torch.accelerator.device_count())
        available += [accelerator.type, *(f"{accelerator.type}:{index}" for index in indices)]
    if name not in available:
        raise InputError(
            f"device {name!r} is unavailable; choose from: auto, {', '.join(available)}"
        )
    return torch.device(name)


def count_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def count_default_workers(device: torch.device, jobs_per_gpu: int) -> int:
    """`jobs_per_gpu` for each GPU, or else one for every two cores and at least two."""
    if device.type == "cuda":
        return jobs_per_gpu * (torch.cuda.device_count() if device.index is None else 1)
    return max(2, count_cores() // 2)


def list_gpu_uuids() -> list[str]:
    """Unlike the indices, these do not depend on CUDA_VISIBLE_DEVICES."""
    return [str(torch.cuda.get_device_properties(n).uuid) for n in range(torch.cuda.device_count())]


@contextmanager
def acquire_any_lock(paths: list[Path], options: RuntimeOptions) -> Iterator[int]:
    """Hold the first free lock, and yield its index. Raises DeadlineExceededError."""
    while True:
        for index, path in enumerate(paths):
            if lock := try_lock(path):
                try:
                    yield index
                finally:
                    lock.release()
                return
        if options.is_past_deadline():
            raise DeadlineExceededError
        time.sleep(0.2)


@contextmanager
def acquire_device_slot(
    options: RuntimeOptions, lock_directory: Path, worker_count: int
) -> Iterator[RuntimeOptions]:
    """Acquire one of `jobs_per_gpu` slots on a GPU, or one of `worker_count` sets of cores.

    Yields `options` with that slot's device and thread count.
    """
    device = resolve_device(options.device)
    if device.type == "cuda":
        uuids = {f"cuda:{index}": uuid for index, uuid in enumerate(list_gpu_uuids())}
        gpus = list(uuids) if device.index is None else [str(device)]
        slots = [(gpu, index) for index in range(options.jobs_per_gpu) for gpu in gpus]
        cache_directory = platformdirs.user_cache_path("spectral-dropout")
        devices = [gpu for gpu, _ in slots]
        paths = [cache_directory / f"{uuids[gpu]}-{index}.lock" for gpu, index in slots]
    else:
        devices = [str(device)] * min(worker_count, count_cores())
        paths = [lock_directory / f"slot{index}.lock" for index in range(len(devices))]
    threads = options.threads or max(1, count_cores() // min(worker_count, len(devices)))
    with acquire_any_lock(paths, options) as index:
        yield replace(options, device=devices[index], threads=threads)
