"""A bounded cache of basis matrices."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable

import torch
from torch import Tensor

from .tracing import is_capturing, is_eager

MAX_ENTRIES = 32

_lock = threading.Lock()
_recent: OrderedDict[Hashable, Tensor] = OrderedDict()
_captured: set[Tensor] = set()  # CUDA graphs hold their addresses, so they are never freed


def get_working_dtype(x: Tensor) -> torch.dtype:
    return torch.float64 if x.dtype == torch.float64 else torch.float32


def get_matrix[T: Hashable](
    build: Callable[[T, torch.dtype, torch.device], Tensor], argument: T, like: Tensor
) -> Tensor:
    """Return `build(argument, dtype, device)` on the device of `like`, in float32 at least."""
    arguments = argument, get_working_dtype(like), like.device
    if not is_eager(like):  # a tracer's tensors are invalid outside its trace
        return build(*arguments)
    key = build, *arguments
    with _lock:
        if is_capturing(like):
            if key not in _recent:  # built in a capture, it has values only during replays
                return build(*arguments)
            _captured.add(_recent[key])
        if key not in _recent:
            with torch.inference_mode(False):  # autograd refuses inference tensors
                _recent[key] = build(*arguments)
            if like.is_cuda:  # once, because other streams may read the matrix next
                torch.cuda.current_stream(like.device).synchronize()
        _recent.move_to_end(key)
        if len(_recent) > MAX_ENTRIES:
            _recent.popitem(last=False)
        return _recent[key]
