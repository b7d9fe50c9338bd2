"""Checks of the labels of a user's data set."""

import re
from collections.abc import Collection

from ..errors import InputError
from .names import format_names
from .readers import RawSplit

MAX_CLASSES = 10_000


def check_training_labels(split: RawSplit) -> None:
    name, classes = split.labels_name, set(split.labels)
    if len(classes) == 1:
        raise InputError(f"{name} has only one class, {split.labels[0]!r}")
    if len(classes) > MAX_CLASSES:
        raise InputError(f"{name} has {len(classes):,} classes, over the limit of {MAX_CLASSES:,}")
    if (label := _find_missing_value(classes)) is not None:
        raise InputError(
            f"{name} has the label {label!r} for {split.labels.count(label):,} of its "
            f"{len(split.labels):,} images, which usually means unlabelled. Remove those images, "
            "or rename the label if it is a class"
        )


def check_test_labels(split: RawSplit, classes: Collection[str]) -> None:
    if unknown_labels := set(split.labels).difference(classes):
        raise InputError(
            f"{split.labels_name} has labels that no training image has: "
            f"{format_names(unknown_labels)}. The classes are {format_names(classes)}"
        )


def _find_missing_value(classes: set[str]) -> str | None:
    """An empty label, or a number such as -1 or 255 among class indices."""
    if "" in classes:
        return ""
    numbers = {int(name): name for name in classes if re.fullmatch(r"-?\d+", name)}
    if len(numbers) < len(classes):
        return "-1" if "-1" in classes else None
    lowest, *_, highest = values = sorted(numbers)
    # -1 and +1, or the angles -90, 0 and 90, are classes.
    is_symmetric = values == [-value for value in reversed(values)] and values != [-1, 0, 1]
    if lowest < 0 and not is_symmetric:
        return numbers[lowest]
    are_indices = len(values) > 2 and values[-2] < min(len(values), highest / 2)
    if are_indices and highest in (2**8 - 1, 2**16 - 1, 2**32 - 1):  # -1 in an unsigned type
        return numbers[highest]
    return None
