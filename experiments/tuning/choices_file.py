"""Reading and updating tuned.yaml. An update keeps the user's entries and comments.

An entry that a search wrote has a `search` mapping: the budget, and a checksum that tells whether
the entry was edited since.
"""

import difflib
import functools
import io
import logging
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

import msgspec
from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap
from ruamel.yaml.error import YAMLError

from ..config.builder import ConfigBuilder
from ..config.keys import compute_hash
from ..config.schema import RegularizerMeta, Tree
from ..config.serialization import THRESHOLDS, parse_component
from ..config.trees import convert_tree, flatten_tree, omit_keys
from ..errors import InputError
from ..storage.files import write_atomically
from .choices import Budget, Choice, ChoiceKey, Choices

logger = logging.getLogger(__name__)

FILE_NAME = "tuned.yaml"
HEADER = (
    "Written by study=tune. It never replaces an entry that you edit: delete one to tune it again."
)


class _Column(msgspec.Struct, forbid_unknown_fields=True):
    """The choices for one data set and model."""

    regularizers: dict[str, Tree | None] = {}
    position: list[str] | None = None


def read_choices(path: Path | None, builder: ConfigBuilder) -> Choices:
    """Empty if there is no file. Raises InputError for an invalid key or value."""
    choices = Choices()
    if path is None or not path.exists():
        return choices
    try:
        tree = YAML(typ="safe").load(path.read_bytes()) or {}
    except YAMLError as error:
        raise InputError(f"invalid YAML in {path}: {error}") from error
    for dataset, models in convert_tree(tree, dict[str, Tree], f"choices in {path}").items():
        for model, content in models.items():
            column = convert_tree(content, _Column, f"{dataset}.{model} in {path}")
            if column.position:
                choices.positions[dataset, model] = column.position
            for regularizer, entry in column.regularizers.items():
                key = ChoiceKey(dataset, model, regularizer)
                choices.entries[key] = _parse_entry(key, entry or {})
    _check_choices(choices, builder, path)
    return choices


def save_choices(path: Path, entries: Mapping[ChoiceKey, Choice]) -> None:
    """Write `entries` into the file, and leave the rest of it as it is."""
    write_atomically(path, merge_choices(path.read_bytes() if path.exists() else b"", entries))


def merge_choices(content: bytes, entries: Mapping[ChoiceKey, Choice]) -> bytes:
    """`content`, the text of a tuned.yaml, with `entries` added or replaced."""
    yaml = YAML()
    yaml.default_flow_style, yaml.preserve_quotes, yaml.width = None, True, 120
    document = yaml.load(content)
    if document is None:  # the parser drops the comments of a file that has nothing else
        document = CommentedMap()
        document.yaml_set_start_comment(content.decode().strip() or HEADER)
    for key, choice in entries.items():
        assert choice.budget
        search = asdict(choice.budget) | {"checksum": _compute_checksum(key, choice)}
        column = document.setdefault(key.dataset, {}).setdefault(key.model, {})
        entry = column.setdefault("regularizers", {}).setdefault(key.regularizer, {})
        for name in entry.keys() - {*choice.settings, "search"}:
            del entry[name]
        entry.update(msgspec.json.decode(msgspec.json.encode(choice.settings | {"search": search})))
    yaml.dump(document, buffer := io.BytesIO())
    return buffer.getvalue()


def _compute_checksum(key: ChoiceKey, choice: Choice) -> str:
    return compute_hash([key, choice.settings, choice.budget and asdict(choice.budget)])[:8]


def _parse_entry(key: ChoiceKey, entry: Tree) -> Choice:
    settings = flatten_tree(omit_keys(entry, "search"))
    try:
        choice = Choice(settings, msgspec.convert(entry["search"], Budget))
        if str(entry["search"]["checksum"]) == _compute_checksum(key, choice):
            return choice
    except (KeyError, TypeError, msgspec.ValidationError):
        pass
    return Choice(settings, None)


def _check_choices(choices: Choices, builder: ConfigBuilder, path: Path) -> None:
    entries = {key: choice for key, choice in choices.entries.items() if choice.budget is None}
    for dataset, model in dict.fromkeys([*choices.positions, *(key[:2] for key in entries)]):
        _find_option(builder, "dataset", dataset, path)
        _find_option(builder, "model", model, path)
    for key, choice in entries.items():
        option = _find_option(builder, "regularizer", key.regularizer, path)
        regularizer = builder.load_option("regularizer", option) if option else None
        _check_settings(choice.settings, regularizer, f"of {'.'.join(key)} in {path}")


def _find_option(builder: ConfigBuilder, group: str, name: str, path: Path) -> str | None:
    """None if `name` may be from a --config-dir that is absent. A misspelling raises InputError."""
    known_names = builder.list_options(group)
    if name in known_names:
        return name
    for option in known_names:
        if builder.load_option(group, option)["name"] == name:
            return option
    similar = difflib.get_close_matches(name.lower(), known_names, n=1, cutoff=0.8)
    # A name that extends a known one, such as dropout2, is more likely a user's than a typo.
    if similar and (name.lower() in similar or not any(each in name for each in known_names)):
        raise InputError(f"unknown {group} {name!r} in {path}; did you mean {similar[0]!r}?")
    _warn_once(f"{path} names the {group} {name!r}, which no config directory has: it is unused")
    return None


def _check_settings(settings: Tree, regularizer: Tree | None, location: str) -> None:
    defaults: Tree = {"lr": 0.0, "position.at": None}
    if regularizer is None:
        defaults |= {key: None for key in settings if key.startswith("regularizer.")}
    else:
        component = parse_component(regularizer, RegularizerMeta)
        for values in component.meta.trials.values if component.meta.trials else ():
            defaults |= dict.fromkeys(flatten_tree(values, "regularizer."))
        defaults |= flatten_tree(component.arguments, "regularizer.")
    for key, value in settings.items():
        name = f"hyperparameter {key!r} {location}"
        if key not in defaults:
            raise InputError(f"unknown {name}; choose from: {', '.join(defaults)}")
        if key == "position.at":
            convert_tree(value, str | list[str], name)  # type: ignore[arg-type]
        expects_number = key in THRESHOLDS or type(defaults[key]) in (int, float)
        is_number = type(value) in (int, float) or (value is None and key in THRESHOLDS)
        if expects_number and not is_number:
            raise InputError(f"invalid {name}: expected a number, got {value!r}")


@functools.cache
def _warn_once(message: str) -> None:
    logger.warning(message)
