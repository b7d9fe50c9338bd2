"""The layer as one autograd node, on a backend that is specialized for the device."""

import functools
import warnings
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.autograd import forward_ad

from . import cpu_backend
from .domain import Domain
from .masks import Masking
from .tracing import is_eager

_is_triton_enabled = True  # set to False to compare the kernels with torch operations


class Backend(Protocol):
    """Inputs, outputs and masks all have the domain's layout."""

    def supports(self, x: Tensor, domain: Domain, masking: Masking) -> bool: ...

    def run_forward(self, x: Tensor, domain: Domain, masking: Masking) -> tuple[Tensor, Tensor]:
        """Return the output, and the int8 mask of the coefficients that pass a gradient."""

    def run_backward(self, gradient: Tensor, domain: Domain, mask: Tensor, scale: float) -> Tensor:
        """Transform `gradient`, multiply it by `mask` and `scale`, and invert."""


def select_backend(x: Tensor, domain: Domain, masking: Masking) -> Backend | None:
    """Return the backend for this call, or None if it needs composite torch operations."""
    if not is_eager(x) or not domain.has_layout(x) or forward_ad.unpack_dual(x).tangent is not None:
        return None
    backend = get_device_backend(x.device)
    return backend if backend and backend.supports(x, domain, masking) else None


def get_device_backend(device: torch.device) -> Backend | None:
    if device.type == "cuda" and _is_triton_enabled:
        return _load_triton_backend(device)
    return cpu_backend if device.type == "cpu" else None


@functools.cache
def _load_triton_backend(device: torch.device) -> Backend | None:
    if torch.version.hip or torch.cuda.get_device_capability(device) < (8, 0):  # no tf32x3
        return None
    try:
        from triton.runtime import driver

        from . import triton_backend

        driver.active.get_current_target()  # builds Triton's driver, which needs a C compiler
    except Exception as error:
        message = f"Triton is unusable, so SpectralDropout runs on torch operations: {error!r}"
        warnings.warn(message, stacklevel=1)
        return None
    return triton_backend


class FusedSpectralDropout(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, domain: Domain, masking: Masking, backend: Backend) -> Tensor:
        with torch.cuda.device_of(x):  # Triton launches on the current device
            output, mask = backend.run_forward(x, domain, masking)
        ctx.save_for_backward(mask)
        ctx.domain, ctx.scale, ctx.backend = domain, masking.scale, backend
        return output

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None, None]:
        [mask], domain = ctx.saved_tensors, ctx.domain
        if torch.is_grad_enabled() or not is_eager(gradient):  # a higher derivative, or a batch
            masked = domain.transform(gradient) * domain.flatten(mask) * ctx.scale
            return domain.invert(masked, gradient), None, None, None
        if not domain.has_layout(gradient):
            gradient = torch.empty_like(mask, dtype=gradient.dtype).copy_(gradient)
        return ctx.backend.run_backward(gradient, domain, mask, ctx.scale), None, None, None
