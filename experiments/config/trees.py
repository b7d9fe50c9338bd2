"""Operations on trees of YAML values."""

from typing import Any

import msgspec

from ..errors import InputError
from .schema import Tree


def omit_keys(tree: Tree, *keys: str) -> Tree:
    return {key: value for key, value in tree.items() if key not in keys}


def flatten_tree(tree: Tree, prefix: str = "") -> Tree:
    """The leaves of `tree` under dotted keys."""
    leaves: Tree = {}
    for key, value in tree.items():
        name = f"{prefix}{key}"
        leaves |= flatten_tree(value, f"{name}.") if isinstance(value, dict) else {name: value}
    return leaves


def set_leaf(tree: Tree, key: str, value: object) -> Tree:
    """A copy of `tree` with `value` under the dotted `key`."""
    head, _, tail = key.partition(".")
    return tree | {head: set_leaf(tree.get(head) or {}, tail, value) if tail else value}


def ensure_list(value: object) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def convert_tree[T](tree: object, schema: type[T], name: str) -> T:
    """Validate `tree` against the dataclass `schema`. An error calls the tree `name`."""
    try:
        return msgspec.convert(tree, schema)
    except msgspec.ValidationError as error:
        raise InputError(f"invalid {name}: {error}") from error
