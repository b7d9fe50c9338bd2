"""Building the objects that configs name in `_target_`."""

import inspect
import pkgutil
from collections.abc import Iterator
from typing import Any

from ..errors import InputError
from .schema import Component, RegularizerMeta, RunConfig, Tree
from .serialization import parse_component

BUILT_IN_PACKAGES = ("sd_repro", "spectral_dropout")
FRAMEWORKS = ("torch", "torchvision", "timm")  # their versions are provenance, not hashed code


def import_target(target: str | None) -> Any:
    try:
        return pkgutil.resolve_name(str(target))
    except (ImportError, AttributeError, ValueError, SyntaxError) as error:
        raise InputError(f"cannot import {target}: {error}") from error


def instantiate(component: Component[Any], /, *inputs: Any, **defaults: Any) -> Any:
    """Call the target with its arguments. An argument with a `_target_` is instantiated first."""
    arguments = {
        key: instantiate(parse_component({"name": key} | value, RegularizerMeta))
        if isinstance(value, dict) and "_target_" in value
        else value
        for key, value in component.arguments.items()
    }
    target = import_target(component.target)
    try:
        return target(*inputs, **(defaults | arguments))
    except (TypeError, ValueError) as error:
        raise InputError(f"{component.name}: {error}") from error


def accepts_argument(component: Component[Any], name: str) -> bool:
    return name in inspect.signature(import_target(component.target)).parameters


def select_accepted(component: Component[Any], arguments: Tree) -> Tree:
    """Those of `arguments` that the signature of the component's target names."""
    return {name: value for name, value in arguments.items() if accepts_argument(component, name)}


def iterate_strings(value: object, key: str = "") -> Iterator[tuple[str, str]]:
    """Each string in a tree of arguments, after its key."""
    if isinstance(value, dict):
        for name, item in value.items():
            yield from iterate_strings(item, name)
    elif isinstance(value, list):
        for item in value:
            yield from iterate_strings(item, key)
    elif isinstance(value, str):
        yield key, value


def list_targets(component: Component[Any]) -> list[str]:
    """The component's target, and those nested in its arguments."""
    tree = {"_target_": component.target} | component.arguments
    return [value for key, value in iterate_strings(tree) if key == "_target_"]


def list_coded_components(config: RunConfig) -> list[Component[Any]]:
    """The components whose code is part of a run's version. A data set's is in its fingerprint."""
    return [config.model, config.regularizer, config.optimizer, config.schedule]


def is_built_in(component: Component[Any]) -> bool:
    """Whether every target of the component belongs to this project or to torch."""
    packages = {target.partition(".")[0] for target in list_targets(component)}
    return packages <= {*BUILT_IN_PACKAGES, *FRAMEWORKS}
