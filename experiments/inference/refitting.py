"""Fitting the preprocessing again, for a checkpoint that does not hold it."""

import os
import re
from dataclasses import replace
from importlib import resources
from pathlib import Path
from typing import Any

import platformdirs
import yaml

from ..config.options import resolve_path
from ..config.schema import DatasetConfig, RunConfig, Tree
from ..config.serialization import DATA_ACCESS
from ..config.trees import omit_keys
from ..data.cache import prepare_dataset
from ..errors import InputError


def refit_preprocessing(
    config: RunConfig,
    data_dir: str | Path | None,
    cache_dir: str | Path | None,
    dataset_path: str | Path | None,
) -> dict[str, Any]:
    """The exported state of the run's data set. The directories default as for sd-train."""
    default = os.environ.get("SD_DATA_DIR") or platformdirs.user_cache_path("spectral-dropout")
    data_dir = resolve_path(data_dir or default)
    cache_dir = resolve_path(cache_dir or data_dir / "prepared")
    dataset = _locate_dataset(config.dataset, dataset_path)
    prepared = prepare_dataset(dataset, config.split, data_dir, cache_dir)
    actual = prepared.info.fingerprint
    if (expected := dataset.arguments.get("fingerprint", actual)) != actual:
        raise InputError(
            f"{dataset_path} is not the data that the checkpoint was trained on: "
            f"its fingerprint is {actual}, expected {expected}"
        )
    return prepared.export_state()


def _locate_dataset(dataset: DatasetConfig, path: str | Path | None) -> DatasetConfig:
    """Add the data's location. The checkpoint chooses no path, URL or directory name."""
    arguments = omit_keys(dataset.arguments, *DATA_ACCESS) | _find_mirrors(dataset.target)
    if "fingerprint" in arguments:
        if path is None:
            raise InputError(
                "the checkpoint holds no preprocessing, so it needs its training data: "
                "pass load_model's dataset_path, or sd-predict's --dataset-path"
            )
        arguments["path"] = str(path)
    return replace(dataset, name=re.sub(r"\W", "_", dataset.name), arguments=arguments)


def _find_mirrors(target: str | None) -> Tree:
    for file in (resources.files("sd_repro.configs") / "dataset").iterdir():
        tree = yaml.safe_load(file.read_text())
        if tree.get("_target_") == target and "mirrors" in tree:
            return {"mirrors": tree["mirrors"]}
    return {}
