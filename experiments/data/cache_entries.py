"""The files of a cache entry: .npy arrays, a state, and an index that is written last."""

import io
import logging
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import torch
from numpy.lib.format import header_data_from_array_1_0, write_array_header_1_0

from ..config.keys import compute_hash
from ..config.schema import DatasetConfig, Split
from ..config.targets import list_targets
from ..config.trees import omit_keys
from ..storage.files import hold_lock, open_atomically, write_atomically
from ..storage.records import DataInfo
from ..storage.sources import compute_source_hash
from .images import Array, Part, Source
from .instantiation import create_regime
from .resources import require_disk_space

logger = logging.getLogger(__name__)

_EXPERIMENTS = "sd_repro.experiments"
_UNHASHED_PACKAGES = tuple(
    f"{_EXPERIMENTS}.{name}" for name in ("config", "errors", "formatting", "storage")
)
_UNHASHED_ARGUMENTS = ("fingerprint", "mirrors", "retries", "timeout")


class Entry(NamedTuple):
    info: DataInfo
    arrays: dict[str, Array]
    state: dict[str, Any]  # see PreparedDataset.export_state


@dataclass(frozen=True)
class _Index:
    info: DataInfo
    sizes: dict[str, int]  # in bytes, by file name


def get_or_create_entry(
    dataset: DatasetConfig,
    source: Source,
    split: Split,
    data_dir: Path,
    cache_dir: Path,
    compute_entry: Callable[[], Entry],
) -> tuple[Path, DataInfo]:
    """The entry's directory and info. Of concurrent callers, only one runs `compute_entry`."""

    def get_directory() -> Path:
        key = _compute_key(dataset, source, split, data_dir)
        return cache_dir / f"{dataset.name}-{split}-{key}"

    if info := _read_entry(directory := get_directory()):
        return directory, info
    waiting_message = f"waiting for another job to prepare {dataset.name}"
    with hold_lock(cache_dir / f"{dataset.name}.lock", waiting_message):
        if info := _read_entry(directory := get_directory()):
            return directory, info
        logger.info("preparing %s for split=%s", dataset.name, split)
        entry = compute_entry()
        directory = get_directory()  # a download changes the key
        with require_disk_space(sum(array.nbytes for array in entry.arrays.values()), cache_dir):
            _write_entry(directory, entry)
        return directory, entry.info


def load_array(directory: Path, name: str) -> Array:
    array: Array = np.load(directory / f"{name}.npy", mmap_mode="c")
    return array


def load_state(directory: Path) -> dict[str, Any]:
    state: dict[str, Any] = torch.load(directory / "state.pt", weights_only=True)
    return state


def _compute_key(dataset: DatasetConfig, source: Source, split: Split, data_dir: Path) -> str:
    """Hash the arguments, the code, and the size and modification time of each source file."""
    parts: tuple[Part, ...] = ("train", "test") if split == "test" else ("train",)
    paths = [path for part in parts for path in source.files(data_dir, part) if path.exists()]
    stamps = [(str(path), (status := path.stat()).st_size, status.st_mtime_ns) for path in paths]
    targets = [f"{_EXPERIMENTS}.data.cache", *list_targets(dataset)]
    code_hash = compute_source_hash(targets, exclude=_UNHASHED_PACKAGES)
    regime = {name: float(value) for name, value in vars(create_regime(dataset)).items()}
    arguments = omit_keys(dataset.arguments, *_UNHASHED_ARGUMENTS) | regime
    return compute_hash([dataset.target, arguments, code_hash, stamps])


def _read_entry(directory: Path) -> DataInfo | None:
    """None if the entry is missing, incomplete or damaged."""
    try:
        index = msgspec.json.decode((directory / "index.json").read_bytes(), type=_Index)
        sizes = {name: (directory / name).stat().st_size for name in index.sizes}
    except (FileNotFoundError, msgspec.DecodeError):
        return None
    return index.info if sizes == index.sizes else None


def _write_entry(directory: Path, entry: Entry) -> None:
    shutil.rmtree(directory, ignore_errors=True)
    try:
        for name, array in entry.arrays.items():
            with open_atomically(directory / f"{name}.npy") as file:
                # np.save would report a full disk without its errno.
                write_array_header_1_0(file, header_data_from_array_1_0(array))
                file.write(array.data)
        torch.save(entry.state, buffer := io.BytesIO())
        write_atomically(directory / "state.pt", buffer.getvalue())
        sizes = {path.name: path.stat().st_size for path in directory.iterdir()}
        write_atomically(directory / "index.json", msgspec.json.encode(_Index(entry.info, sizes)))
    except OSError:
        shutil.rmtree(directory, ignore_errors=True)
        raise
