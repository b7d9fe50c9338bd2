"""The layer's forward and backward passes as Triton kernels. Imported for CUDA tensors only."""

from typing import Any

import torch
from torch import Tensor

from .domain import Domain
from .kernels import mask_kernel, round_trip_kernel, transform_kernel
from .masks import Masking

BLOCK_ROWS = 64
MAX_BLOCK_COLUMNS = 64  # a longer row is transformed in tiles, by separate launches
MAX_SAMPLE_SIZE = 2**15  # for eta, a program holds a whole sample in its registers
MAX_ELEMENT_COUNT = 2**29  # offsets and Philox counters have 32 bits


def supports(x: Tensor, domain: Domain, masking: Masking) -> bool:
    return (
        len(domain.factors) == 1
        and not masking.signed
        and x.dtype in (torch.float32, torch.bfloat16, torch.float16)
        and x.numel() <= MAX_ELEMENT_COUNT
        and (masking.eta is None or domain.sample_size <= MAX_SAMPLE_SIZE)
    )


def run_forward(x: Tensor, domain: Domain, masking: Masking) -> tuple[Tensor, Tensor]:
    output, mask = torch.empty_like(x), torch.empty_like(x, dtype=torch.int8)
    # Drawn on the device, the seed is new at each replay of a CUDA graph.
    seed = x.new_empty(1, dtype=torch.int64)
    if masking.p > 0:
        seed.random_()
    tau, drop_limit = float(masking.tau or 0), round(masking.p * 2**24)
    mask_arguments = seed, tau, drop_limit, int(masking.straight_through)
    length = domain.factors[0].matrix.shape[0]
    if masking.eta is None and length <= MAX_BLOCK_COLUMNS:
        _launch_tiles(round_trip_kernel, x, output, domain, mask, masking.scale, *mask_arguments)
        return output, mask
    coefficients, masked = (torch.empty_like(x, dtype=torch.float32) for _ in range(2))
    _launch_tiles(transform_kernel, x, coefficients, domain, None, 1.0, False)
    size = length if masking.eta is None else domain.sample_size
    kept_count = 0 if masking.eta is None else masking.count_kept(size)
    block = max(128, _round_up_to_power_of_2(size))
    warp_count = min(16, max(1, block // 512))
    mask_kernel[(x.numel() // size,)](
        coefficients, masked, mask, size, kept_count, *mask_arguments,
        BLOCK=block, CHUNK=min(block, 128 * warp_count), num_warps=warp_count, num_stages=1,
    )  # fmt: skip
    _launch_tiles(transform_kernel, masked, output, domain, None, masking.scale, True)
    return output, mask


def run_backward(gradient: Tensor, domain: Domain, mask: Tensor, scale: float) -> Tensor:
    output = torch.empty_like(gradient)
    if domain.factors[0].matrix.shape[0] <= MAX_BLOCK_COLUMNS:
        _launch_tiles(round_trip_kernel, gradient, output, domain, mask, scale, None, 0.0, 0, 0)
        return output
    masked = torch.empty_like(gradient, dtype=torch.float32)
    _launch_tiles(transform_kernel, gradient, masked, domain, mask, 1.0, False)
    _launch_tiles(transform_kernel, masked, output, domain, None, scale, True)
    return output


def _launch_tiles(
    kernel: Any,
    x: Tensor,
    output: Tensor,
    domain: Domain,
    mask: Tensor | None,
    scale: float,
    *arguments: object,
) -> None:
    [(basis, stride)] = domain.factors
    length = basis.shape[0]
    row_count = x.numel() // length
    block_columns = min(MAX_BLOCK_COLUMNS, max(32, _round_up_to_power_of_2(length)))
    grid = -(-row_count // BLOCK_ROWS), -(-length // block_columns)
    kernel[grid](
        x, output, basis, mask, row_count, stride, float(scale), *arguments,
        LENGTH=length, BLOCK_ROWS=BLOCK_ROWS, BLOCK_COLUMNS=block_columns, num_stages=1,
    )  # fmt: skip


def _round_up_to_power_of_2(count: int) -> int:
    return 1 << (count - 1).bit_length()  # triton.next_power_of_2 takes microseconds
