"""Argument checks. Each error names the argument and its value."""

import math
from numbers import Real

import torch
from torch import Tensor

from .tracing import is_capturing, is_eager


def check_number(name: str, value: float, low: float, high: float = math.inf) -> None:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, got {value!r}")
    if not (low <= value <= high and math.isfinite(value)):
        span = f"between {low} and {high}" if high < math.inf else f"finite and at least {low}"
        raise ValueError(f"{name} must be {span}, got {value}")


def check_choice(name: str, value: object, choices: tuple[object, ...]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}")


def check_basis(matrix: object) -> None:
    """Check that `matrix` is square, and, where its values can be read, orthonormal."""
    if not isinstance(matrix, Tensor) or not matrix.is_floating_point():
        kind = matrix.dtype if isinstance(matrix, Tensor) else type(matrix).__name__
        raise TypeError(f"transform must give a floating-point matrix, got {kind}")
    if matrix.ndim != 2 or not 0 < matrix.shape[0] == matrix.shape[1]:
        raise ValueError(f"transform must be a square matrix, got shape {tuple(matrix.shape)}")
    if not is_eager(matrix) or matrix.is_meta or is_capturing(matrix):
        return
    exact = matrix.detach().cpu().double()
    error = (exact @ exact.T - torch.eye(len(exact), device="cpu")).abs().max().item()
    if not error <= 1e-4:
        raise ValueError(
            f"transform must be orthonormal, but M @ M.T differs from the identity by {error:.2g}"
        )
