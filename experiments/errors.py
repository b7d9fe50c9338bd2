"""Errors that reach the user as one message, and the checks that raise them."""

import math
from collections.abc import Collection
from typing import Any


class InputError(ValueError):
    """Invalid user input. The message names the cause, and the command exits with status 2."""


class JobsFailedError(RuntimeError):
    """Some jobs failed, after the others have run. The command exits with status 1."""


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    if value not in list(choices):
        raise InputError(f"unknown {name} {value!r}; choose from: {', '.join(map(str, choices))}")


def check_number(
    name: str, value: Any, low: float, high: float = math.inf, *, integer: bool = False
) -> None:
    is_number = type(value) is int or (type(value) is float and not integer)
    if is_number and low <= value <= high and abs(value) != math.inf:
        return
    kind = "an integer" if integer else "a number"
    bounds = f"from {low} to {high}" if high < math.inf else f"of at least {low}"
    raise InputError(f"{name} must be {kind} {bounds}, got {value!r}")


def check_boolean(name: str, value: object) -> None:
    if not isinstance(value, bool):
        raise InputError(f"{name} must be true or false, got {value!r}")
