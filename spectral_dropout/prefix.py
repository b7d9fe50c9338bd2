"""Computing the deterministic prefix of any model once for many stochastic passes."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import takewhile
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, nn

from .inspection import is_callable, is_chain, unwrap_compiled
from .stochastic import get_generator_state

Forward = Callable[..., Any]


@contextmanager
def reusing_prefix(model: nn.Module, device: torch.device) -> Iterator[None]:
    """Memoize the submodules in eval mode that run before the first random draw."""
    memoize = partial(_MemoizedForward, device=device, initial_state=get_generator_state(device))
    with ExitStack() as patches:
        for module, forward in list(_build_forwards(model, memoize)):
            patches.enter_context(patch.object(module, "forward", forward))
        yield


def _build_forwards(
    module: nn.Module, memoize: Callable[[Forward], Forward]
) -> Iterator[tuple[nn.Module, Forward]]:
    """Yield memoizing `forward` functions for the largest deterministic parts of `module`."""
    is_compiled = module._compiled_call_impl is not None or unwrap_compiled(module) is not module
    if is_compiled or isinstance(module, (torch.jit.ScriptModule, nn.DataParallel)):
        return
    if is_callable(module) and _is_deterministic(module):
        yield module, memoize(module.forward)
        return
    children = list(module.children())
    if isinstance(module, nn.Sequential) and is_chain(module):
        head = list(takewhile(_is_deterministic, module))
        children = list(module)[len(head) :]
        if head:
            yield module, partial(_run_chain, [memoize(partial(_run_chain, head)), *children])
    for child in children:
        yield from _build_forwards(child, memoize)


def _is_deterministic(module: nn.Module) -> bool:
    """Whether all of `module` is in eval mode, and has no hook that expects to run each time."""
    return not any(m.training or m._forward_hooks or m._forward_pre_hooks for m in module.modules())


def _run_chain(steps: Iterable[Forward], x: Any) -> Any:
    for step in steps:
        x = step(x)
    return x


class _MemoizedForward:
    """Remembers calls from one tensor to another, until the generator leaves `initial_state`.

    A call is reused only for an equal input, whatever control flow or noise came before it.
    """

    def __init__(self, forward: Forward, device: torch.device, initial_state: Tensor) -> None:
        self.forward, self.device, self.initial_state = forward, device, initial_state
        self.calls: list[tuple[Tensor, Tensor]] = []
        self.is_recording = True

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if kwargs or len(args) != 1 or not _is_dense_tensor(x := args[0]):
            return self.forward(*args, **kwargs)
        for known_input, known_output in self.calls:
            if x.dtype == known_input.dtype and torch.equal(x, known_input):
                return known_output.clone()  # the caller may change it in place
        if not self._check_recording():
            return self.forward(x)
        original = x.clone()
        output = self.forward(x)
        if self._check_recording() and _is_dense_tensor(output):
            is_alias = output.untyped_storage() is x.untyped_storage()
            if not is_alias and torch.equal(x, original):
                self.calls.append((original, output.clone()))
        return output

    def _check_recording(self) -> bool:
        self.is_recording = self.is_recording and torch.equal(
            self.initial_state, get_generator_state(self.device)
        )
        return self.is_recording


def _is_dense_tensor(value: Any) -> bool:
    return type(value) is Tensor and value.layout == torch.strided and not value.is_nested
