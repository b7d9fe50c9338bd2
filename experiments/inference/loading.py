"""From a checkpoint to a model that classifies raw images."""

import json
import logging
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import nn

from ..config.schema import RunConfig
from ..config.serialization import parse_config
from ..config.trees import omit_keys
from ..errors import InputError
from ..storage.checkpoints import read_checkpoint
from ..training.network import build_network, get_regularizer_types
from .allowed_targets import check_targets
from .classifier import Classifier
from .refitting import refit_preprocessing

logger = logging.getLogger(__name__)


def load_model(
    path: str | Path,
    *,
    allow: Collection[str] = (),
    data_dir: str | Path | None = None,
    cache_dir: str | Path | None = None,
    dataset_path: str | Path | None = None,
) -> Classifier:
    """Load a trained model with its regularizer and preprocessing, in eval mode and on the CPU.

    Args:
        path: A checkpoint, or the record of its run.
        allow: The `_target_` names that the checkpoint may import and call, besides built-in ones.
        data_dir, cache_dir, dataset_path: As sd-train's `data_dir`, `cache_dir` and
            `dataset.path`. Only a checkpoint without its preprocessing needs the data.
    """
    path, allow = _find_checkpoint(Path(path)), [allow] if isinstance(allow, str) else allow
    checkpoint = read_checkpoint(path)
    with _explain_malformed(path):
        # Only plain values survive JSON, so no NumPy string can hide a target from the check.
        config = parse_config(json.loads(json.dumps(checkpoint["config"])))
        state = checkpoint["trainer"]
        weights, epoch_count = state["model"], len(state["history"])
        data = checkpoint.get("data")
        if isinstance(data, str):
            data = _read_shared_preprocessing(path, data)
        check_targets(
            [config.model, config.regularizer, *([] if data else [config.dataset])], allow
        )
    if epoch_count < config.epochs:
        logger.warning("%s has trained %d of its %d epochs", path, epoch_count, config.epochs)
    data = data or refit_preprocessing(config, data_dir, cache_dir, dataset_path)
    with _explain_malformed(path):
        network = _build_untrained_network(config, data["channels"], len(data["classes"]))
        network.load_state_dict(weights)
        model = Classifier(network, data, get_regularizer_types(config))
    if not all(parameter.isfinite().all() for parameter in model.parameters()):
        raise InputError(f"the weights in {path} contain NaN or infinity: its run diverged")
    return model.eval()


def _find_checkpoint(path: Path) -> Path:
    path = path.expanduser()
    if path.suffix == ".json":
        path = path.resolve().parent.parent / "checkpoints" / f"{path.stem}.pt"
    if not path.is_file():
        raise InputError(f"the checkpoint {path} does not exist, or is not a file")
    return path


def _read_shared_preprocessing(checkpoint_path: Path, file_name: str) -> dict[str, Any]:
    """The `data` entry of a file in the checkpoint's directory. A checkpoint can name no other."""
    path = checkpoint_path.parent / Path(file_name).name
    if not path.is_file():
        raise InputError(f"{checkpoint_path} needs its preprocessing from {path}, which is missing")
    data: dict[str, Any] = read_checkpoint(path)["data"]
    return data


def _build_untrained_network(config: RunConfig, channels: int, class_count: int) -> nn.Module:
    """It leaves the caller's generators as they were, and downloads no pretrained weights."""
    if str(config.model.target).startswith(("timm.", "torchvision.")):
        arguments = omit_keys(config.model.arguments, "pretrained", "weights")
        config = replace(config, model=replace(config.model, arguments=arguments))
    with torch.random.fork_rng(range(torch.cuda.device_count())):
        return build_network(config, channels, class_count)


@contextmanager
def _explain_malformed(path: Path) -> Iterator[None]:
    try:
        yield
    except (AttributeError, LookupError, RuntimeError, TypeError) as error:
        raise InputError(f"cannot load a model from {path}: {error!r}") from error
