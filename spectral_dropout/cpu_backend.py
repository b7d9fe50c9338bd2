"""The layer's forward and backward passes on a CPU, block by block.

A block's intermediates stay in the cache, and the next block reuses their memory. Whole-tensor
intermediates would each be new pages from the operating system.
"""

from collections.abc import Iterator

import torch
from torch import Tensor

from .domain import Domain
from .masks import Masking, compute_threshold_mask, draw_bernoulli_mask
from .transforms import apply_factors

BLOCK_SIZE = 2**18  # elements per thread


def supports(x: Tensor, domain: Domain, masking: Masking) -> bool:
    return x.numel() > BLOCK_SIZE  # a smaller input does not repay the splitting


def run_forward(x: Tensor, domain: Domain, masking: Masking) -> tuple[Tensor, Tensor]:
    output = torch.empty_like(x)
    if masking.p > 0:
        mask = domain.unflatten(draw_bernoulli_mask(x, masking.p))
    else:
        mask = torch.ones_like(x, dtype=torch.int8)
    blocks = _split_blocks(domain, x, mask, output, whole_samples=masking.eta is not None)
    for x_block, mask_block, output_block in blocks:
        coefficients = apply_factors(domain.factors, x_block)
        passed = compute_threshold_mask(coefficients, masking)
        kept = passed & mask_block if masking.straight_through else mask_block.bitwise_and_(passed)
        inverted = apply_factors(domain.factors, coefficients.mul_(kept), inverse=True)
        torch.mul(inverted, masking.scale, out=output_block)
    return output, mask


def run_backward(gradient: Tensor, domain: Domain, mask: Tensor, scale: float) -> Tensor:
    output = torch.empty_like(gradient)
    for gradient_block, mask_block, output_block in _split_blocks(domain, gradient, mask, output):
        masked = apply_factors(domain.factors, gradient_block).mul_(mask_block)
        torch.mul(apply_factors(domain.factors, masked, inverse=True), scale, out=output_block)
    return output


def _split_blocks(
    domain: Domain, *tensors: Tensor, whole_samples: bool = False
) -> Iterator[tuple[Tensor, ...]]:
    """Yield corresponding views of `tensors`. A row is a sample, or what the transform mixes."""
    span = max(matrix.shape[0] * stride for matrix, stride in domain.factors)
    row_size = domain.sample_size if whole_samples else span
    row_count = max(1, BLOCK_SIZE * torch.get_num_threads() // row_size)
    splits = [domain.flatten(tensor).view(-1, row_size).split(row_count) for tensor in tensors]
    return zip(*splits, strict=True)
