"""Orthonormal transforms of activations, as products with cached matrices."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor

from .cache import get_matrix, get_working_dtype
from .checks import check_basis

TransformName = Literal["hyper1d", "hyper2d", "spatial2d"]
BasisBuilder = Callable[[int], Tensor]
Transform = TransformName | Tensor | BasisBuilder

MAX_LENGTH = 4096  # of a one-dimensional transform, whose matrix then takes 64 MiB
# Past this many points, a 2D DCT is cheaper as its two factors. The GPU's is an estimate.
MAX_DENSE_ON_CPU, MAX_DENSE_ON_GPU = 96, 512


class Factor(NamedTuple):
    """A matrix that acts along one axis, whose elements lie `stride` apart in memory."""

    matrix: Tensor
    stride: int


def find_squarest_grid(count: int) -> tuple[int, int]:
    """Return rows <= columns with rows * columns == count, as close together as possible."""
    rows = max(n for n in range(1, int(count**0.5) + 1) if count % n == 0)
    return rows, count // rows


def build_dct_matrix(sides: tuple[int, ...], dtype: torch.dtype, device: torch.device) -> Tensor:
    """Build the orthonormal DCT-II of a row-major grid (Eq. 13-22), one basis vector per row."""
    if max(sides) > MAX_LENGTH:
        raise ValueError(
            f"a one-dimensional transform of length {max(sides)} exceeds the limit of "
            f"{MAX_LENGTH}: use transform='hyper2d', with a channel count that is a product "
            f"of two numbers up to {MAX_LENGTH}"
        )
    matrices = []
    for n in sides:
        index = torch.arange(n, device=device)
        # Reducing the phase modulo 2 pi in integers keeps long transforms accurate in float32.
        phase = index[:, None] * (2 * index + 1) % (4 * n)
        cosines = torch.cos(phase.to(dtype) * (math.pi / (2 * n))) * math.sqrt(2 / n)
        matrices.append(torch.where(index[:, None] == 0, math.sqrt(1 / n), cosines))
    return functools.reduce(torch.kron, matrices).contiguous()


def _build_user_matrix(
    request: tuple[BasisBuilder, int], dtype: torch.dtype, device: torch.device
) -> Tensor:
    build_basis, channel_count = request
    matrix = build_basis(channel_count)
    check_basis(matrix)
    return matrix.detach().to(device, dtype).contiguous()


def get_factors(
    transform: Transform, shape: Sequence[int], axis: int, like: Tensor
) -> list[Factor]:
    """Return a separable transform's factors for row-major data of `shape`, channels on `axis`."""
    if isinstance(transform, str) and transform == "spatial2d":
        height, width = (2, 3) if axis == 1 else (1, 2)
        sides = operator.index(shape[height]), operator.index(shape[width])
        return _get_dct_factors(*sides, math.prod(shape[width + 1 :]), like)
    channel_count = operator.index(shape[axis])  # a plain int, even among dynamic shapes
    stride = math.prod(shape[axis + 1 :])
    if isinstance(transform, str):
        sides = find_squarest_grid(channel_count) if transform == "hyper2d" else (1, channel_count)
        return _get_dct_factors(*sides, stride, like)
    if isinstance(transform, Tensor):
        matrix = transform.detach().to(like.device, get_working_dtype(like)).contiguous()
    else:
        matrix = get_matrix(_build_user_matrix, (transform, channel_count), like)
    if matrix.shape[0] != channel_count:
        raise ValueError(
            f"transform has shape {tuple(matrix.shape)}, but the input has {channel_count} channels"
        )
    return [Factor(matrix, stride)]


def _get_dct_factors(rows: int, columns: int, stride: int, like: Tensor) -> list[Factor]:
    if rows == 1 or rows * columns <= (MAX_DENSE_ON_CPU if like.is_cpu else MAX_DENSE_ON_GPU):
        return [Factor(get_matrix(build_dct_matrix, (rows, columns), like), stride)]
    return [
        Factor(get_matrix(build_dct_matrix, (columns,), like), stride),
        Factor(get_matrix(build_dct_matrix, (rows,), like), stride * columns),
    ]


def apply_factors(factors: list[Factor], x: Tensor, *, inverse: bool = False) -> Tensor:
    """Transform the elements of `x`, taken in row-major order, in the dtype of the factors."""
    if x.dtype != factors[0].matrix.dtype:
        x = x.to(factors[0].matrix.dtype)
    if x.is_meta or not torch.is_autocast_enabled(x.device.type):
        return _multiply_factors(factors, x, inverse)
    if torch.compiler.is_dynamo_compiling():
        output: Tensor = _TransformUnderAutocast.apply(x, factors, inverse)
        return output
    return _multiply_without_autocast(factors, x, inverse)


def _multiply_factors(factors: list[Factor], x: Tensor, inverse: bool) -> Tensor:
    shape = x.shape
    for matrix, stride in factors:
        if stride == 1:
            x = x.reshape(-1, matrix.shape[0]) @ (matrix if inverse else matrix.T)
        else:
            x = (matrix.T if inverse else matrix) @ x.reshape(-1, matrix.shape[0], stride)
    return x.reshape(shape)


def _multiply_without_autocast(factors: list[Factor], x: Tensor, inverse: bool) -> Tensor:
    with torch.autocast(x.device.type, enabled=False):
        return _multiply_factors(factors, x, inverse)


class _TransformUnderAutocast(torch.autograd.Function):
    """torch.compile traces a backward pass under the caller's autocast, unless it opts out."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, factors: list[Factor], inverse: bool) -> Tensor:
        ctx.factors, ctx.inverse = factors, inverse
        # A view that a Function returns cannot be changed in place.
        return _multiply_without_autocast(factors, x, inverse).clone()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _multiply_without_autocast(ctx.factors, gradient, not ctx.inverse), None, None
