"""The hashes and labels that identify a run."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Sequence

from .schema import RunConfig, Tree
from .serialization import (
    IMPLICIT_DATA_ARGUMENTS,
    IMPLICIT_SETTINGS,
    RECIPE_COMPONENTS,
    THRESHOLDS,
    serialize_component,
    serialize_config,
)
from .targets import is_built_in
from .trees import flatten_tree, omit_keys

# Data set arguments that select a copy of the data. A record's fingerprint identifies the copy.
DATA_COPY = ("verify", "extra", "channel_axis", "layout", "label_column")


def compute_hash(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def flatten_settings(config: RunConfig) -> Tree:
    """The settings that enter a key, under dotted names. Nulls and implicit values are omitted."""
    tree = omit_keys(serialize_config(config), "profile")
    tree = omit_keys(tree, *(key for key, value in IMPLICIT_SETTINGS.items() if tree[key] == value))
    implicit = [k for k, v in IMPLICIT_DATA_ARGUMENTS.items() if tree["dataset"].get(k) == v]
    tree["dataset"] = omit_keys(tree["dataset"], *DATA_COPY, *implicit)
    return {
        key: int(value) if isinstance(value, float) and value.is_integer() else value
        for key, value in flatten_tree(tree).items()
        if value is not None
    }


def compute_group_key(config: RunConfig) -> str:
    """The key that the seeds of one experiment share."""
    return compute_hash(omit_keys(flatten_settings(config), "seed"))


def compute_structure_key(config: RunConfig) -> str:
    """The key of a network and its recipe, less a built-in regularizer's float arguments."""
    regularizer = serialize_component(config.regularizer)
    if is_built_in(config.regularizer):
        regularizer = {k: bool(v) if type(v) is float else v for k, v in regularizer.items()}
    others = map(serialize_component, (config.model, config.optimizer, config.schedule))
    return compute_hash([*others, regularizer, config.sites])


def list_varying_settings(configs: Sequence[RunConfig]) -> list[str]:
    """The dotted keys that differ among the configs with one data set, model and regularizer."""
    values: dict[tuple[str, ...], set[str]] = defaultdict(set)
    for config in configs:
        names = config.dataset.name, config.model.name, config.regularizer.name
        for key, value in flatten_tree(serialize_config(config)).items():
            values[key, *names].add(str(value))
    return list(dict.fromkeys(key for (key, *_), seen in values.items() if len(seen) > 1))


def format_run_label(config: RunConfig, extra_keys: Sequence[str] = ()) -> str:
    """A run in one line: its main settings, and those under the dotted `extra_keys`."""
    settings = flatten_tree(tree := serialize_config(config))
    keys = [key for key in ("regularizer.p", *THRESHOLDS) if key in settings]
    keys += [key for key in ("augment.flip", "augment.crop") if settings[key]]
    if settings.get("regularizer.transform", "hyper2d") != "hyper2d":
        keys.append("regularizer.transform")
    keys += [f"{g}.name" for g in RECIPE_COMPONENTS if tree[g] != IMPLICIT_SETTINGS[g]]
    keys += [key for key in extra_keys if key in settings and not key.endswith((".at", "_target_"))]
    keys = [key for key in keys if settings[key] is not None or key not in THRESHOLDS]
    parts = [config.dataset.name, config.model.name, config.regularizer.name]
    if config.sites:
        parts.append("at " + "+".join(config.sites))
    for key in dict.fromkeys([*keys, "lr", "split", "seed"]):
        value = settings[key]
        text = f"{value:g}" if isinstance(value, float) else str(value)
        parts.append(f"{key.removeprefix('regularizer.').removesuffix('.name')}={text}")
    return " ".join(parts)
