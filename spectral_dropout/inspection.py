"""Looking into a user's model, and leaving it as it was."""

import difflib
import inspect
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from fnmatch import fnmatchcase
from typing import Any

from torch import nn


def is_callable(module: nn.Module) -> bool:
    """False for containers such as nn.ModuleList, which have no forward pass."""
    return type(module).forward is not nn.Module.forward


def is_chain(module: nn.Sequential) -> bool:
    """Whether `module` still runs its children in order, as `nn.Sequential` does."""
    return getattr(module.forward, "__func__", None) is nn.Sequential.forward


def unwrap_compiled(model: nn.Module) -> nn.Module:
    """Return the module that `torch.compile` wrapped, or else `model`."""
    original: nn.Module = getattr(model, "_orig_mod", model)
    return original


def find_module(model: nn.Module, name: str) -> nn.Module:
    """Return the submodule of that name, if it has an output that a hook can see."""
    modules: dict[str, nn.Module] = dict(model.named_modules(remove_duplicate=False))
    if name not in modules:
        nearest = difflib.get_close_matches(str(name), [n for n in modules if n], n=5, cutoff=0)
        raise ValueError(f"the model has no module {name!r}; the nearest are {nearest}")
    if not is_callable(modules[name]):
        children = [f"{name}.{child}" for child, _ in modules[name].named_children()]
        raise ValueError(f"{name!r} is never called, it only holds modules; name one of {children}")
    parent = name.rpartition(".")[0]
    if name and isinstance(modules[parent], nn.MultiheadAttention):
        raise ValueError(f"{name!r} is never called, attention reads its weights; name {parent!r}")
    return modules[name]


def match_module_names(model: nn.Module, pattern: str, excluded: type) -> list[str]:
    """Return the submodule names that match a glob, whose wildcards never match a dot."""
    part, _, rest = pattern.partition(".")
    names = []
    for name, child in model._modules.items():
        if child is not None and not isinstance(child, excluded) and fnmatchcase(name, part):
            tails = match_module_names(child, rest, excluded)
            names += [f"{name}.{tail}" for tail in tails] if rest else [name]
    return names


def call_module(module: nn.Module, x: Any) -> Any:
    """Call `module` on `x`: as keyword arguments, if it is a mapping that `forward` accepts."""
    if not isinstance(x, Mapping):
        return module(x)
    try:
        inspect.signature(type(unwrap_compiled(module)).forward).bind(module, **x)
    except TypeError:
        return module(x)
    return module(**x)


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Put a model in eval mode, and afterwards restore each module's own mode."""
    modes = [(module, module.training) for module in model.modules()]
    try:
        model.eval()
        yield
    finally:
        for module, training in modes:
            module.training = training
