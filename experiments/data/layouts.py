"""Finding the splits and the classes in the paths of a tree of images."""

import re
from collections import Counter
from collections.abc import Collection
from pathlib import Path

from ..errors import InputError
from .directories import Directory
from .names import (
    IMAGE_WORDS,
    format_names,
    parse_qualifiers,
    parse_split,
    parse_words,
    select_base_name,
)

Labels = dict[Path, str]
Splits = dict[str, Directory]  # by key of SPLIT_WORDS

_SHARD_WORDS = {*IMAGE_WORDS, "part", "batch", "fold", "shard", "chunk", "split"}
_NON_CLASS_NAMES = {*IMAGE_WORDS, "test", "testing", "val", "validation", "unlabeled", "unlabelled"}
_LAYOUT_TOKENS = {
    "LABEL": "(?P<label>[^/]+)",
    "SPLIT": "(?P<split>[^/]+)",
    "**/": "(?:.+/)?",
    "**": ".*",
    "*": "[^/]*",
}


def compile_layout(layout: object) -> re.Pattern[str]:
    """Translate a pattern such as `SPLIT/LABEL.*.jpg`, which is relative to `dataset.path`."""
    if not isinstance(layout, str) or max(layout.count("LABEL"), layout.count("SPLIT")) > 1:
        raise InputError(
            f"dataset.layout must be a path pattern with at most one LABEL and one SPLIT, "
            f"such as SPLIT/LABEL/*, got {layout!r}"
        )
    tokens = re.split(f"({'|'.join(map(re.escape, _LAYOUT_TOKENS))})", layout)
    return re.compile("".join(_LAYOUT_TOKENS.get(token, re.escape(token)) for token in tokens))


def select_split_names(names: Collection[str], location: Path) -> dict[str, str]:
    """The name that holds each split. Names that pair with the training split's come first."""
    advice = "select one with dataset.path or dataset.layout"
    if not (train_names := [name for name in names if parse_split(name) == "train"]):
        raise InputError(f"{location} has no training split among {format_names(names)}")
    selected = {"train": select_base_name(train_names, location, advice)}
    eval_names = [name for name in names if parse_split(name) in ("test", "val")]
    qualifiers = parse_qualifiers(selected["train"])
    eval_names = [name for name in eval_names if parse_qualifiers(name) == qualifiers] or eval_names
    for split in ("test", "val"):
        if candidates := [name for name in eval_names if parse_split(name) == split]:
            selected[split] = select_base_name(candidates, location, advice)
    return selected


def find_splits(directory: Directory) -> Splits:
    """The subdirectories that are splits, or nothing if they are classes."""
    children = directory.children
    if not any(_is_training_split(name, directory) for name in children):
        return {}
    names = select_split_names(children, directory.path)
    return {split: children[name] for split, name in names.items()}


def label_nested_splits(directory: Directory) -> dict[str, Labels]:
    """The labels by split of a `class/split/` tree, or nothing if no subdirectory holds splits."""
    splits_by_class = {
        name: find_splits(child) or find_splits(child.skip_wrappers())
        for name, child in directory.children.items()
    }
    if not (names := [name for name, splits in splits_by_class.items() if splits]):
        return {}
    if not all(
        splits and not _list_classes(splits["train"]) for splits in splits_by_class.values()
    ):
        raise InputError(
            f"{directory.path} seems to hold several collections: there are splits inside "
            f"{format_names(names)}. Set dataset.path to one of them, or, if its subdirectories "
            "are the classes, add dataset.layout='LABEL/SPLIT/**'"
        )
    labels: dict[str, Labels] = {}
    for name, splits in splits_by_class.items():
        for split, child in splits.items():
            labels.setdefault(split, {}).update(dict.fromkeys(child.list_files(), name))
    return labels


def find_classes(split: Directory, known_classes: Collection[str] = ()) -> dict[str, Directory]:
    """The class directories of a split, or nothing if its directories carry no labels."""
    if split.children.keys() & known_classes:
        return split.children
    match list(split.children.values()):
        case [child] if split.skip_wrappers() is not split:
            return find_classes(child, known_classes)
        case [] | [_]:
            return {}
    word_lists = [[w for w in parse_words(name) if not w.isdigit()] for name in split.children]
    if all(words == word_lists[0] and _SHARD_WORDS.intersection(words) for words in word_lists):
        return {}
    return split.children


def check_classes(classes: dict[str, Directory], root: Path, split: Directory | None) -> None:
    """Raise InputError if the directories in `classes` may be something other than classes."""
    subdirectories = {name: _list_classes(child) for name, child in classes.items()}
    counts = Counter(name for names in subdirectories.values() for name in names)
    shared_names = [name for name, count in counts.items() if count > 1]
    parent = next(iter(classes.values())).path.parent
    parts = list(parent.relative_to(root).parts)
    if split:
        depth = len(split.path.relative_to(root).parts)
        parts[depth - 1 :] = ["SPLIT", *("*" for _ in parts[depth:])]
    prefix = "".join(f"{part}/" for part in parts)

    def create_error(cause: str, alternative: str) -> InputError:
        return InputError(
            f"cannot identify the classes in {parent}: {cause}. If the classes are "
            f"{format_names(classes)}, add dataset.layout='{prefix}LABEL/**'. {alternative}"
        )

    for name, names in subdirectories.items():
        if len(repeated_names := names & classes.keys() - {name}) > 1:
            raise create_error(
                f"{name} repeats the directories {format_names(repeated_names)}",
                f"To leave {name} out, add dataset.layout='{prefix}LABEL/*'",
            )
    if len(shared_names) > 1 and 2 * len(shared_names) >= len(counts):
        raise create_error(
            f"several of its directories contain {format_names(shared_names)}",
            f"If they are the inner directories, add dataset.layout='{prefix}*/LABEL/**'",
        )
    for name, names in subdirectories.items():
        may_be_split = names and parse_split(name) == "train" and not split
        if may_be_split or name.lower() in _NON_CLASS_NAMES:
            raise create_error(
                f"{name} does not look like a class",
                "Otherwise, set dataset.path to the directory that holds only the classes",
            )


def _list_classes(directory: Directory) -> set[str]:
    """The names of the subdirectories, if there are enough of them to be classes."""
    names = set(directory.skip_wrappers().children)
    return names if len(names) > 1 else set()


def _is_training_split(name: str, parent: Directory) -> bool:
    """`train`, `bullet_train` and `train_station` may also be classes."""
    if parse_split(name) != "train":
        return False
    qualifiers, classes = parse_qualifiers(name), _list_classes(parent.children[name])
    eval_names = [other for other in parent.children if parse_split(other) in ("test", "val")]
    if any(parse_qualifiers(other) == qualifiers for other in eval_names):
        return True
    siblings = [_list_classes(c) for other, c in parent.children.items() if not parse_split(other)]
    if not siblings:
        return bool(classes) or not qualifiers
    if not classes or len(find_splits(parent.children[name])) > 1:
        return False
    return any(classes & names for names in siblings) or not (qualifiers or any(siblings))
