"""From a composed tree to a RunConfig: fill in the defaults, interpolate and validate."""

import math
from collections.abc import Callable

from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from ..errors import InputError, check_boolean, check_choice, check_number
from .cost import get_nominal_sizes
from .keys import DATA_COPY
from .schema import ModelMeta, Profile, RecipeMeta, RegularizerMeta, RunConfig, Tree
from .serialization import (
    COMPONENTS,
    DATA_ACCESS,
    RECIPE_COMPONENTS,
    SETTINGS,
    parse_component,
    parse_config,
)
from .targets import is_built_in, iterate_strings
from .trees import convert_tree, ensure_list, omit_keys

GENERATED_DATASET = "sd_repro.experiments.data.offline.Generated"
MAX_SEED = 2**32 - 1

# Reads a run's data, and returns its fingerprint and its number of training images.
DataIdentifier = Callable[[RunConfig], tuple[str, int]]


def resolve_config(tree: Tree, identify_data: DataIdentifier | None = None) -> RunConfig:
    """`tree` holds every setting and the profile. Interpolations see the filled-in defaults."""
    profile = convert_tree(tree["profile"], Profile, "profile")
    config = _resolve_tree(tree, profile)
    changes: Tree = {}
    train_size = get_nominal_sizes(config)[0]
    if identify_data and "path" in config.dataset.arguments:  # its content enters the key
        fingerprint, train_size = identify_data(config)
        changes["dataset"] = tree["dataset"] | {"fingerprint": fingerprint}
    if tree["epochs"] is None and config.max_grad_norm and train_size:
        epochs = round(profile.least_steps / max(1, train_size / config.batch_size))
        changes |= {"epochs": epochs} if epochs > config.epochs else {}
    return _resolve_tree(tree | changes, profile) if changes else config


def _resolve_tree(tree: Tree, profile: Profile) -> RunConfig:
    settings = _interpolate(_fill_defaults(tree, profile))
    for group in (*COMPONENTS, *RECIPE_COMPONENTS):
        if "_target_" not in settings[group] and settings[group]["name"] != "none":
            raise InputError(f"the config of {group} {settings[group]['name']!r} has no _target_")
    settings["dataset"] = _substitute_generated_images(settings["dataset"], profile)
    settings["regularizer"], settings["position"] = _resolve_position(settings)
    settings["lr_drops"] = ensure_list(settings["lr_drops"])
    _check_settings(settings)
    return parse_config(settings | {"profile": profile.name})


def get_reserved_sites(regularizer: RegularizerMeta, model: ModelMeta) -> list[str] | None:
    """The sites that a model reserves for this kind of regularizer, as NiN does for dropout."""
    sites = model.sites.get(regularizer.sites or "")
    return ensure_list(sites) if sites else None


def _fill_defaults(tree: Tree, profile: Profile) -> Tree:
    tree, model, regularizer = dict(tree), tree["model"], tree["regularizer"]
    model_meta = parse_component(model, ModelMeta).meta
    if model.get("depth", 0) is None:
        tree["model"] = model | {"depth": profile.depth}
    if tree["epochs"] is None:
        tree["epochs"] = profile.get_epochs(model["name"], tree["dataset"]["name"])
    if tree["lr"] is None:
        tree["lr"] = parse_component(tree["optimizer"], RecipeMeta).meta.lr or model_meta.lr
    if regularizer.get("tau", 0) is None and regularizer.get("eta", 0) is None:
        tree["regularizer"] = regularizer | {"eta": model_meta.eta}
    return tree


def _interpolate(tree: Tree) -> Tree:
    settings = {key: tree[key] for key in SETTINGS}
    # OmegaConf takes milliseconds per tree, and a study builds thousands.
    if not any("${" in text or text == "???" for _, text in iterate_strings(settings)):
        return settings
    try:
        resolved = OmegaConf.to_container(
            OmegaConf.create(tree), resolve=True, throw_on_missing=True
        )
    except OmegaConfBaseException as error:
        raise InputError(str(error)) from error
    assert isinstance(resolved, dict)
    return {key: resolved[key] for key in SETTINGS}


def _substitute_generated_images(dataset: Tree, profile: Profile) -> Tree:
    """In a profile with `generated_images`, replace a data set that needs a download."""
    count, meta = profile.generated_images, dataset.get("meta") or {}
    if not count or "mirrors" not in dataset:
        return dataset
    # An unknown argument stays, so that it is reported as in any other profile.
    return omit_keys(dataset, "recipe", *DATA_ACCESS, *DATA_COPY) | {
        "_target_": GENERATED_DATASET,
        "images": count,
        "channels": meta.get("channels", 3),
        "meta": meta | {"sizes": [count, count // 2]},
    }


def _resolve_position(settings: Tree) -> tuple[Tree, Tree | None]:
    """The regularizer with the sites of its `beside` entry, and its own position."""
    tree, position = settings["regularizer"], settings["position"]
    regularizer = parse_component(tree, RegularizerMeta)
    model = parse_component(settings["model"], ModelMeta)
    if regularizer.target is None:
        return tree, None
    if "p" in tree and is_built_in(regularizer):
        check_number("regularizer.p", tree["p"], 0, 1)
    sites = position["at"]
    if sites is None:
        check_choice(f"position in {model.name}", position["name"], model.meta.sites)
        sites = model.meta.sites[position["name"]]
        if position["name"] == "default":
            sites = get_reserved_sites(regularizer.meta, model.meta) or sites
    sites = sorted(map(str, ensure_list(sites)))
    if not sites or len(set(sites)) < len(sites):
        raise InputError(f"position.at must name one or more sites, each once, got {sites}")
    if beside := tree.get("beside"):
        beside_sites = beside.get("at") or model.meta.sites.get("dropout", sites)
        tree = tree | {"beside": beside | {"at": ensure_list(beside_sites)}}
    return tree, {"at": sites}


def _check_settings(settings: Tree) -> None:
    check_choice("split", settings["split"], ("test", "val"))
    check_number("seed", settings["seed"], 0, MAX_SEED, integer=True)
    for name in ("epochs", "batch_size"):
        check_number(name, settings[name], 1, integer=True)
    for name in ("lr", "warmup_epochs", "weight_decay"):
        check_number(name, settings[name], 0)
    for name in ("momentum", "label_smoothing"):
        check_number(name, settings[name], 0, 1)
    norm = settings["max_grad_norm"]
    if norm is not None and not (type(norm) in (int, float) and 0 < norm < math.inf):
        raise InputError(f"max_grad_norm must be a positive number or null, got {norm!r}")
    for fraction in settings["lr_drops"]:
        check_number("each of lr_drops", fraction, 0, 1)
    if not isinstance(settings["augment"], dict):
        raise InputError("augment takes no value: set augment.flip=true or augment.crop=4")
    check_number("augment.crop", settings["augment"]["crop"], 0, 32, integer=True)
    check_boolean("augment.flip", settings["augment"]["flip"])
    for name in ("verify", "extra"):
        check_boolean(f"dataset.{name}", settings["dataset"].get(name, True))
