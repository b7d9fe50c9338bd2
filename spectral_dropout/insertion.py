"""Adding a regularizer to a model without editing the model."""

import copy
import itertools
from collections.abc import Iterator
from typing import Any

from torch import Tensor, fx, nn
from torch.utils.hooks import RemovableHandle

from .hooks import GuardedHook
from .inspection import find_module, is_callable, match_module_names, unwrap_compiled

CONTAINERS = (nn.Sequential, nn.ModuleList, nn.ModuleDict)
NORMALIZATIONS = (nn.modules.batchnorm._NormBase, nn.LayerNorm, nn.GroupNorm)


class _Carrier(nn.Module):
    """Holds an inserted regularizer in the module tree, where it follows the mode and device.

    The hooks are its bound methods, so a deepcopy or a pickle of the model gets its own. The
    target is the module named `name`, and the caller its nearest ancestor with a forward pass.
    """

    def __init__(
        self, regularizer: nn.Module, target: nn.Module, name: str, path: str, call: int | None
    ) -> None:
        super().__init__()
        self.regularizer, self.name, self.call = regularizer, name, call
        self.path = path  # from the caller to the target
        self.target = (target,)  # in a tuple, so that it is not a submodule
        self.call_count = 0
        self.has_run = False

    def forward(self, x: Any) -> Any:
        """Do nothing, for a host that runs all of its children."""
        return x

    def before_caller(self, caller: nn.Module, args: object) -> None:
        self.call_count = 0

    def after_target(self, target: nn.Module, args: object, output: Any) -> Any:
        self.has_run = True
        if self.call is not None:
            self.call_count += 1
            if self.call_count - 1 != self.call:
                return output
        return self._regularize(output)

    def after_caller(self, caller: nn.Module, args: object, output: object) -> None:
        """Raise if the forward pass bypassed the regularizer."""
        if getattr(caller, "_is_replica", False) or isinstance(output, fx.Proxy):
            return  # nn.DataParallel runs copies of the target, and torch.fx may not run it
        current = caller.get_submodule(self.path)
        if not any(module is self.target[0] for module in current.modules()):
            raise ValueError(
                f"{self.name!r} was replaced by a {type(current).__name__}, which the regularizer "
                "does not follow: convert the model before insert_after"
            )
        if not self.has_run:
            raise ValueError(
                f"{self.name!r} was never called: {type(caller).__name__} reads its weights or "
                "skips it. Name its parent, or, if it runs in some passes only, a module inside it"
            )
        if self.call is not None and self.call_count <= self.call:
            raise ValueError(f"call={self.call}, but {self.name!r} ran {self.call_count} time(s)")

    def _regularize(self, output: Any) -> Any:
        if isinstance(output, (Tensor, fx.Proxy)):
            return self.regularizer(output)
        if isinstance(output, (tuple, list)) and output:
            items = [self._regularize(output[0]), *output[1:]]
            return type(output)(*items) if hasattr(output, "_fields") else type(output)(items)
        raise TypeError(
            f"{self.name!r} gave {type(output).__name__}; "
            "insert_after needs a tensor, or a tuple that starts with one"
        )


class Insertion:
    """The handle that `insert_after` returns. `regularizers` maps each name to its layer."""

    def __init__(self) -> None:
        self.regularizers: dict[str, nn.Module] = {}
        self._hooks: list[GuardedHook | RemovableHandle] = []
        self._hosts: list[tuple[nn.Module, str]] = []

    def _add(self, model: nn.Module, name: str, regularizer: nn.Module, call: int | None) -> None:
        target, ancestors = model.get_submodule(name), list(_iterate_ancestors(model, name))
        caller, path = next((pair for pair in ancestors if is_callable(pair[0])), (None, ""))
        host = _select_host(target, [ancestor for ancestor, _ in ancestors])
        attribute = next(a for n in itertools.count() if not hasattr(host, a := f"inserted{n}"))
        carrier = _Carrier(regularizer, target, name, path, call).train(host.training)
        host.add_module(attribute, carrier)
        self.regularizers[name] = regularizer
        self._hosts.append((host, attribute))
        self._hooks.append(GuardedHook(target, carrier.after_target))
        if caller is not None:
            self._hooks.append(GuardedHook(caller, carrier.after_caller))
            if call is not None:
                self._hooks.append(caller.register_forward_pre_hook(carrier.before_caller))

    def remove(self) -> None:
        """Take the regularizers out again. A second call does nothing."""
        while self._hooks:
            self._hooks.pop().remove()
        while self._hosts:
            delattr(*self._hosts.pop())


def insert_after(
    model: nn.Module, name: str, regularizer: nn.Module, *, call: int | None = None
) -> Insertion:
    """Pass the output of the submodule `name` through `regularizer`.

    If `name` is a glob, each match gets its own copy of `regularizer`. The model's `state_dict`
    keys stay. Of a tuple, the first item is regularized. A module that runs more than once is
    regularized each time, unless `call` selects one of its parent's calls, counting from 0.
    """
    if not isinstance(regularizer, nn.Module):
        raise TypeError(f"regularizer must be an instance of nn.Module, got {regularizer!r}")
    if not isinstance(name, str):
        raise TypeError(f"name must be a submodule's name or a glob, got {type(name).__name__}")
    if call is not None and (not isinstance(call, int) or call < 0 or not name):
        raise ValueError(f"call must be 0 or more, and name a submodule's call, got {call!r}")
    model, name = unwrap_compiled(model), name.removeprefix("_orig_mod.")
    matches = match_module_names(model, name, excluded=_Carrier) or [name]
    # Every name is checked before the model changes. A shared module is regularized once.
    names = {find_module(model, match): match for match in matches}.values()
    insertion = Insertion()
    for match in names:
        layer = regularizer if match == name else copy.deepcopy(regularizer)
        insertion._add(model, match, layer, call)
    return insertion


def _iterate_ancestors(model: nn.Module, name: str) -> Iterator[tuple[nn.Module, str]]:
    """Yield each ancestor of the submodule `name`, nearest first, with the path from it."""
    parts = name.split(".") if name else []
    for depth in reversed(range(len(parts))):
        yield model.get_submodule(".".join(parts[:depth])), ".".join(parts[depth:])


def _select_host(target: nn.Module, ancestors: list[nn.Module]) -> nn.Module:
    """Return the module that holds the carrier as a child: `target` itself, where possible.

    A new child would change a container's length and indices. A normalization layer is often
    frozen with `.eval()`, which would stop the sampling.
    """
    members = [] if isinstance(target, NORMALIZATIONS) else target.modules()
    relatives = (module for ancestor in ancestors for module in ancestor.modules())
    candidates = itertools.chain(members, ancestors, relatives)
    return next((m for m in candidates if not isinstance(m, CONTAINERS + NORMALIZATIONS)), target)
