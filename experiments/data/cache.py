"""Splitting and preprocessing a data set once, into arrays that every job maps into memory."""

import hashlib
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..config.schema import DatasetConfig, Split
from ..storage.records import DataInfo
from .cache_entries import Entry, get_or_create_entry, load_array, load_state
from .images import Images, Source, hash_images, select_holdout
from .instantiation import create_regime, create_source, get_recipe
from .preprocessing import CHUNK_SIZE, preprocess
from .regimes import Regime
from .resources import require_memory, require_output_memory
from .validation import check_holdout, check_images, report_overlap


class Examples(NamedTuple):
    images: Tensor  # (N, H, W, C), float16
    labels: Tensor  # (N,), int64


@dataclass(frozen=True)
class PreparedDataset:
    directory: Path
    info: DataInfo

    def load(self, device: torch.device | str) -> tuple[Examples, Examples]:
        """The training split and the evaluation split."""

        def load_examples(prefix: str) -> Examples:
            arrays = (load_array(self.directory, f"{prefix}_{name}") for name in Examples._fields)
            return Examples(*(torch.from_numpy(array).to(device) for array in arrays))

        return load_examples("train"), load_examples("eval")

    def export_state(self) -> dict[str, Any]:
        """What a trained network needs to classify raw images, as tensors and plain values."""
        return load_state(self.directory)


def check_dataset(dataset: DatasetConfig) -> None:
    """Raise InputError for an invalid argument, without downloading or reading any image."""
    get_recipe(dataset)
    create_regime(dataset)
    create_source(dataset)


def prepare_dataset(
    dataset: DatasetConfig, split: Split, data_dir: Path, cache_dir: Path
) -> PreparedDataset:
    """Download, validate and preprocess a data set, unless `cache_dir` already holds the result."""
    recipe, regime, source = get_recipe(dataset), create_regime(dataset), create_source(dataset)

    def compute_entry() -> Entry:
        train, evaluation = _read_splits(source, regime, data_dir, split)
        with require_output_memory(train, evaluation):
            train_images, eval_images, fitted = preprocess(recipe, train.pixels, evaluation.pixels)
        info = _create_info(train, evaluation)
        arrays = {
            "train_images": train_images,
            "train_labels": train.labels.astype(np.int64),
            "eval_images": eval_images,
            "eval_labels": evaluation.labels.astype(np.int64),
        }
        state = {
            "classes": list(info.classes),
            "channels": info.channels,
            "encoding": asdict(train.encoding) if train.encoding else None,
            "preprocessing": fitted.export_state(),
        }
        return Entry(info, arrays, state)

    entry = get_or_create_entry(dataset, source, split, data_dir, cache_dir, compute_entry)
    return PreparedDataset(*entry)


def _read_splits(
    source: Source, regime: Regime, data_dir: Path, split: Split
) -> tuple[Images, Images]:
    train = source.read(data_dir, "train")
    check_images(train, "train")
    if split == "test":
        test = source.read(data_dir, "test")
        check_images(test, "test")
        train = regime.apply(train)
        return train, report_overlap(train, test)
    mask = select_holdout(train.labels, None if train.is_benchmark else hash_images(train.pixels))
    check_holdout(mask, "validation")
    with require_memory(train.pixels.nbytes, "holding out the validation split"):
        train, validation = train.subset(~mask), train.subset(mask)
    return regime.apply(train), validation


def _compute_fingerprint(*splits: Images) -> str:
    """Hash the pixels before preprocessing, whose rounding differs between machines."""
    digest = hashlib.sha256()
    for images in splits:
        digest.update(str(images.pixels.shape).encode() + images.labels.astype("<i8").tobytes())
        for start in range(0, len(images.labels), CHUNK_SIZE):
            digest.update(images.pixels[start : start + CHUNK_SIZE].tobytes())
    return digest.hexdigest()[:16]


def _create_info(train: Images, evaluation: Images) -> DataInfo:
    _, class_sizes = np.unique(evaluation.labels, return_counts=True)
    return DataInfo(
        fingerprint=_compute_fingerprint(train, evaluation),
        train_size=len(train.labels),
        eval_size=len(evaluation.labels),
        channels=train.pixels.shape[-1],
        classes=tuple(map(str, train.classes)),
        unofficial=train.unofficial or evaluation.unofficial,
        notes=tuple(dict.fromkeys((*train.notes, *evaluation.notes))),
        majority_fraction=float(class_sizes.max() / class_sizes.sum()),
        image_shape=train.original_shape or "x".join(map(str, train.pixels.shape[1:])),
    )
