"""Reading the options of sd-reproduce."""

import re
from collections.abc import Mapping, Sequence
from importlib import resources
from pathlib import Path

from ..config.builder import ConfigBuilder
from ..config.keys import DATA_COPY, compute_hash
from ..config.options import StudyOptions, resolve_path, resolve_results_dir
from ..config.resolution import MAX_SEED
from ..config.schema import Profile, Tree
from ..config.serialization import (
    COMPONENTS,
    DATA_ACCESS,
    IMPLICIT_SETTINGS,
    RECIPE_COMPONENTS,
    SETTINGS,
)
from ..config.trees import convert_tree, ensure_list, flatten_tree, omit_keys
from ..errors import InputError, check_boolean, check_choice, check_number
from .arguments import unquote_path
from .composer import CONFIG_MODULE, OPEN_GROUPS, Composer, load_defaults

MAX_TRIALS = 10_000
# Overrides of these change no experiment, and therefore not the output directory.
NEUTRAL_KEYS = {"seed", *(f"dataset.{key}" for key in (*DATA_ACCESS, *DATA_COPY))} - {
    "dataset.path"
}
# Besides the settings, these select the runs that a study shows.
SELECTING_KEYS = ("profile", "seeds", "also", "regularizers", "trials", "experiment")


def parse_study_options(
    tree: Tree, arguments: Sequence[str], choices: Mapping[str, str], composer: Composer
) -> StudyOptions:
    """`arguments` are the command's overrides, and `choices` the selected option of each group."""
    if name := choices.get("regularizer"):
        raise InputError(f"a study has its own regularizers; add one with 'also=[{name}]'")
    check_boolean("train", tree["train"])
    if tree["trials"] is not None:
        check_number("trials", tree["trials"], 1, MAX_TRIALS, integer=True)
    keys = [argument.partition("=")[0] for argument in arguments]
    added_keys = [key.lstrip("+") for key in keys if key.startswith("+")]
    named_keys = {key.lstrip("+") for key in keys}
    overrides = _collect_overrides(tree, named_keys, choices, composer)
    for key in overrides.keys() - added_keys:
        _check_key(key, composer)
    selected = {group: choices[group] for group in COMPONENTS if group in choices}
    selected |= {
        g: choices[g] for g in RECIPE_COMPONENTS if choices[g] != IMPLICIT_SETTINGS[g]["name"]
    }
    defining = omit_keys(overrides, *NEUTRAL_KEYS) | selected
    defining |= {
        k: v for k, v in flatten_tree(tree["profile"], "profile.").items() if k in named_keys
    }
    defaults = tree | {"position": composer.load_option("position", "default")}
    profile = convert_tree(tree["profile"], Profile, "profile")
    directory_name = _format_directory_name(profile.name, defining)
    models = _list_names(composer, "model", tree["models"])
    clipped_choices, unclipped_choices = (
        _find_default_choices(tree["choices"], choices["optimizer"], file_name)
        for file_name in ("tuned.yaml", "tuned-unclipped.yaml")
    )
    return StudyOptions(
        name=tree["study"]["name"],
        builder=ConfigBuilder(
            defaults, composer.load_option, composer.list_options, overrides, added_keys
        ),
        profile=profile,
        output_directory=resolve_results_dir(tree["results_dir"]) / directory_name,
        default_choices=unclipped_choices if tree["max_grad_norm"] is None else clipped_choices,
        unclipped_choices=unclipped_choices,
        overrides=_omit_directories(defining),
        portable_arguments=tuple(map(unquote_path, filter(_is_portable, arguments))),
        dataset=selected.get("dataset"),
        model=selected.get("model"),
        seeds=_parse_seeds(tree, [tree["seed"]] if "seed" in overrides else profile.seeds),
        models=models,
        datasets=_list_names(composer, "dataset", tree["datasets"]),
        also=_list_options(composer, "regularizer", tree["also"]) or (),
        regularizers=_list_options(composer, "regularizer", tree["regularizers"]),
        trials=tree["trials"],
        train=tree["train"] and tree["study"]["name"] != "report",
    )


def _collect_overrides(
    tree: Tree, named_keys: set[str], choices: Mapping[str, str], composer: Composer
) -> Tree:
    """The settings that the command line names, or that an experiment file changes."""
    defaults = dict(load_defaults("reproduce"))
    for group in filter(choices.get, COMPONENTS):
        defaults |= flatten_tree(composer.load_option(group, choices[group]), f"{group}.")
    for group in RECIPE_COMPONENTS:  # loading an option is slow, and the default is known
        option = IMPLICIT_SETTINGS[group]
        option = option if tree[group] == option else composer.load_option(group, choices[group])
        defaults |= flatten_tree(option, f"{group}.")
    return {
        key: value
        for key, value in flatten_tree({key: tree[key] for key in SETTINGS}).items()
        if key in named_keys or key not in defaults or value != defaults[key]
    }


def _check_key(key: str, composer: Composer) -> None:
    """A key under a group must exist in one of its options."""
    group = key.partition(".")[0]
    if group not in OPEN_GROUPS:
        return
    known: Tree = {}
    for name in composer.list_options(group):
        known |= flatten_tree(composer.load_option(group, name), f"{group}.")
        if key in known:
            return
    check_choice(
        "setting", key, [k for k in known if not re.search(r"\.(name|_target_|meta)\b", k)]
    )


def _format_directory_name(profile: str, defining: Tree) -> str:
    """The profile's name, then the overrides. The recipe without clipping has a plain suffix."""
    if defining.get("max_grad_norm", 0) is None:
        profile, defining = f"{profile}-unclipped", omit_keys(defining, "max_grad_norm")
    if not defining:
        return profile
    text = ",".join(f"{k}={str(v).rpartition('/')[2]}" for k, v in sorted(defining.items()))
    if "dataset.path" in defining:
        defining = defining | {"dataset.path": str(resolve_path(defining["dataset.path"]))}
    text = re.sub(r"[^\w.,=-]+", "_", text)[:80]
    return f"{profile}-{text}-{compute_hash(defining)[:6]}"


def _omit_directories(overrides: Tree) -> Tree:
    """Outputs are shared, so they name a file but not its location."""
    return {
        key: Path(value).name if isinstance(value, str) and value.startswith(("/", "~/")) else value
        for key, value in overrides.items()
    }


def _is_portable(argument: str) -> bool:
    """Whether an override selects runs, and reveals nothing of the user's machine."""
    if argument == "profile=paper":  # the default: outputs are the same with and without it
        return False
    key, _, value = argument.lstrip("+").partition("=")
    if key in ("results_dir", "choices"):
        path = Path(value.strip("'"))
        return not (path.is_absolute() or path.name == "local" or "published" in path.parts)
    is_private = key.removeprefix("dataset.") in DATA_ACCESS
    return key.partition(".")[0] in (*SETTINGS, *SELECTING_KEYS) and not is_private


def _find_default_choices(choices: object, optimizer: str, file_name: str) -> Path | None:
    """Our choices hold rates for SGD, so another optimizer gets none by default."""
    if choices in (None, "none") or (choices == "ours" and optimizer != "sgd"):
        return None
    if choices == "ours":
        return Path(str(resources.files(CONFIG_MODULE) / file_name))
    if not resolve_path(choices).is_file():
        raise InputError(f"choices must be ours, none or the path of a tuned.yaml, got {choices!r}")
    return resolve_path(choices)


def _parse_seeds(tree: Tree, default: list[int]) -> tuple[int, ...]:
    seeds = default if tree["seeds"] is None else ensure_list(tree["seeds"])
    for seed in seeds:
        check_number("each of seeds", seed, 0, MAX_SEED, integer=True)
    if not seeds:
        raise InputError("seeds must name at least one seed")
    return tuple(dict.fromkeys(seeds))


def _list_options(composer: Composer, group: str, value: object) -> tuple[str, ...] | None:
    if value is None:
        return None
    options = tuple(map(str, ensure_list(value)))
    for option in options:
        check_choice(group, option, composer.list_options(group))
    return options


def _list_names(composer: Composer, group: str, value: object) -> tuple[str, ...] | None:
    """The components' names, which may differ from their options': resnet164 is a resnet."""
    options = _list_options(composer, group, value)
    return options and tuple(composer.load_option(group, option)["name"] for option in options)
