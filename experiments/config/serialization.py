"""Converting a RunConfig to and from the tree that records and checkpoints store."""

from dataclasses import fields
from pathlib import Path
from typing import Any

import msgspec

from .schema import (
    Component,
    DatasetMeta,
    ModelMeta,
    RecipeMeta,
    RegularizerMeta,
    RunConfig,
    TrainingConfig,
    Tree,
)
from .trees import convert_tree, omit_keys

COMPONENTS = ("dataset", "model", "regularizer")
RECIPE_COMPONENTS = ("optimizer", "schedule")
TRAINING_SETTINGS = tuple(field.name for field in fields(TrainingConfig))
SETTINGS = (*COMPONENTS, "position", *RECIPE_COMPONENTS, "split", *TRAINING_SETTINGS)
THRESHOLDS = ("regularizer.tau", "regularizer.eta")
# The value of each later setting in the records that predate it. Never change an entry.
IMPLICIT_SETTINGS: Tree = {
    "max_grad_norm": None,
    "label_smoothing": 0,
    "optimizer": {"name": "sgd", "_target_": "torch.optim.SGD", "nesterov": False},
    "schedule": {
        "name": "step",
        "_target_": "sd_repro.experiments.training.schedules.compute_step_decay",
    },
}
# Likewise for the arguments that every data set takes. Null stands for these values too.
IMPLICIT_DATA_ARGUMENTS: Tree = {"train_fraction": 1, "label_noise": 0}
# Data set arguments that locate the files. Records omit them.
DATA_ACCESS = ("path", "mirrors", "timeout", "retries")


def parse_component[Meta](tree: Tree, schema: type[Meta]) -> Component[Meta]:
    name = str(tree["name"])
    meta = tree.get("meta") or {}
    if isinstance(meta, dict):
        meta = {key: value for key, value in meta.items() if value is not None}
        meta["label"] = str(meta.get("label", name))
    return Component(
        name=name,
        target=tree.get("_target_"),
        arguments=omit_keys(tree, "name", "_target_", "meta"),
        meta=convert_tree(meta, schema, f"meta in the config {name!r}"),
    )


def parse_config(tree: Tree) -> RunConfig:
    tree = IMPLICIT_SETTINGS | tree
    training = convert_tree(tree, TrainingConfig, "settings")
    implicit = {k: v for k, v in IMPLICIT_DATA_ARGUMENTS.items() if tree["dataset"].get(k) is None}
    return RunConfig(
        **vars(training),
        dataset=parse_component(tree["dataset"] | implicit, DatasetMeta),
        model=parse_component(tree["model"], ModelMeta),
        regularizer=parse_component(tree["regularizer"], RegularizerMeta),
        optimizer=parse_component(tree["optimizer"], RecipeMeta),
        schedule=parse_component(tree["schedule"], RecipeMeta),
        sites=tuple(tree["position"]["at"]) if tree["position"] else (),
        split=tree["split"],
        profile=str(tree.get("profile", "")),
    )


def serialize_component(component: Component[Any]) -> Tree:
    target = {"_target_": component.target} if component.target else {}
    return {"name": component.name, **target, **_anonymize(component.arguments)}


def serialize_config(config: RunConfig) -> Tree:
    """The config without `meta` entries, data locations or the user's home directory."""
    training = msgspec.to_builtins({name: getattr(config, name) for name in TRAINING_SETTINGS})
    return {
        "dataset": omit_keys(serialize_component(config.dataset), *DATA_ACCESS),
        "model": serialize_component(config.model),
        "regularizer": serialize_component(config.regularizer),
        "position": {"at": list(config.sites)} if config.sites else None,
        "optimizer": serialize_component(config.optimizer),
        "schedule": serialize_component(config.schedule),
        "split": config.split,
        **training,
        "lr_drops": list(config.lr_drops),
        "profile": config.profile,
    }


def _anonymize(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _anonymize(item) for key, item in value.items() if key != "meta"}
    if isinstance(value, list):
        return [_anonymize(item) for item in value]
    if isinstance(value, str) and value.startswith("/") and Path(value).is_relative_to(Path.home()):
        return str("~" / Path(value).relative_to(Path.home()))
    return value
