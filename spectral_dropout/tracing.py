"""Telling plain eager execution from compilation, export and function transforms."""

import torch
from torch import Tensor, nn


def is_eager(x: Tensor) -> bool:
    """Whether operations on `x` simply run: nothing records, batches or intercepts them."""
    return (
        not torch.compiler.is_compiling()
        and type(x) in (Tensor, nn.Parameter)
        and not torch._C._is_tracing()
        and not torch._C._are_functorch_transforms_active()
        and not torch._C._len_torch_dispatch_stack()
        and not torch._C._functorch.is_legacy_batchedtensor(x)
        and not torch._is_functional_tensor(x)
    )


def is_capturing(x: Tensor) -> bool:
    """Whether operations on `x` are being recorded in a CUDA graph."""
    return x.is_cuda and torch.cuda.is_current_stream_capturing()
