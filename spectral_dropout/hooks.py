"""Forward hooks that `torch.compile` cannot overlook.

Compiled code does not check that a module is still free of hooks (pytorch/pytorch#117758), so
code compiled for a plain model is reused for a hooked one. It does check that the instance has
no `forward` attribute. A hooked module therefore gets its own `forward` method as one.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from torch import nn


class GuardedHook:
    """A forward hook on `module`, which stays until `remove`."""

    def __init__(self, module: nn.Module, hook: Callable[..., Any]) -> None:
        self._module, self._handle = module, module.register_forward_hook(hook)
        if "forward" not in vars(module):
            replicate = partial(_replicate, module)
            vars(module).update(forward=module.forward, _replicate_for_data_parallel=replicate)

    def remove(self) -> None:
        self._handle.remove()
        module, attributes = self._module, vars(self._module)
        if not module._forward_hooks and attributes.pop("_replicate_for_data_parallel", None):
            del attributes["forward"]


def _replicate(module: nn.Module) -> nn.Module:
    """Copy `module` for nn.DataParallel, without the `forward` that is bound to the original."""
    replica: nn.Module = type(module)._replicate_for_data_parallel(module)  # type: ignore[no-untyped-call]
    del vars(replica)["forward"]
    return replica
