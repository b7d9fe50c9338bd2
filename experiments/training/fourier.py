"""A convolution through the discrete Fourier transform, which a CPU computes faster.

In the frequency domain, a 5x5 convolution of many channels takes a third of the multiplications.
The maps are small, so each transform is a matrix product. A complex product is three real ones:
(a + ib)(c + id) = (ac - bd) + i((a + b)(c + d) - ac - bd).
"""

import functools
import math
from typing import NamedTuple, TypeGuard

import torch
from torch import Tensor, nn

from .convolutions import is_plain_conv

# Outside these sizes, the direct convolution is faster.
MIN_CHANNELS = {3: 128, 5: 16}  # by kernel size
MIN_BATCH_SIZE, MAX_SIDE = 32, 32


class Transforms(NamedTuple):
    input_columns: Tensor
    input_rows: Tensor
    weight: Tensor
    output_rows: Tensor
    output_columns: Tensor


def supports_fourier_conv(layer: nn.Module) -> TypeGuard[nn.Conv2d]:
    if type(layer) is not nn.Conv2d or layer._forward_hooks or layer._forward_pre_hooks:
        return False
    size = layer.kernel_size[0]
    return is_plain_conv(layer, size) and layer.in_channels >= MIN_CHANNELS.get(size, math.inf)


def run_fourier_conv(conv: nn.Conv2d, x: Tensor) -> Tensor:
    """The output of `conv`, up to rounding, in channels-last memory."""
    batch_size, channels, height, width = x.shape
    is_faster = batch_size >= MIN_BATCH_SIZE and max(height, width) <= MAX_SIDE
    if not is_faster or torch.is_autocast_enabled(x.device.type):
        return conv.forward(x)
    assert conv.bias is not None
    matrices = build_transforms(height, width, conv.kernel_size[0], x.dtype)
    weight = matrices.weight @ conv.weight.permute(2, 3, 1, 0).flatten(2).flatten(0, 1)
    weight = weight.view(-1, channels, conv.out_channels)
    # The images and channels are the last axes, so that no step needs a transposed copy.
    y = x.permute(2, 3, 0, 1).reshape(height, width, -1)
    y = matrices.input_columns.expand(height, -1, -1).bmm(y)
    y = matrices.input_rows @ y.view(2 * height, -1)
    y = y.view(len(weight), batch_size, channels).bmm(weight)
    y = matrices.output_rows @ y.view(len(matrices.input_rows), -1)
    y = y.view(height, len(matrices.input_columns), -1)
    y = matrices.output_columns.expand(height, -1, -1).bmm(y)
    y = y.view(height, width, batch_size, -1).permute(2, 3, 0, 1)
    return y.contiguous(memory_format=torch.channels_last).add_(conv.bias[:, None, None])


@functools.cache
def build_transforms(height: int, width: int, kernel_size: int, dtype: torch.dtype) -> Transforms:
    """The periods exceed the sides by the padding, so that the circular convolution adds zeros."""

    def build_dft(period: int, frequency_count: int, positions: Tensor) -> Tensor:
        phases = torch.outer(torch.arange(frequency_count), positions).double() / period
        return torch.exp(-2j * math.pi * phases)

    def split_for_product(real: Tensor, imaginary: Tensor) -> Tensor:
        return torch.cat([real, imaginary, real + imaginary])

    padding = kernel_size // 2
    row_period, column_period = height + padding, width + padding
    column_count = column_period // 2 + 1  # the other frequencies are conjugates of these
    rows = build_dft(row_period, row_period, torch.arange(height))
    columns = build_dft(column_period, column_count, torch.arange(width))
    offsets = padding - torch.arange(kernel_size)
    weight = torch.kron(
        build_dft(row_period, row_period, offsets), build_dft(column_period, column_count, offsets)
    )
    # The columns of these two act on each row's real and imaginary part.
    real, imaginary = (
        torch.stack([part.real, -part.imag], 2).flatten(1) for part in (rows, -1j * rows)
    )
    multiplicities = torch.where(2 * torch.arange(column_count) % column_period == 0, 1, 2)
    inverse = columns * multiplicities[:, None] / (row_period * column_period)
    matrices = (
        torch.cat([columns.real, columns.imag]),
        split_for_product(real, imaginary),
        split_for_product(weight.real, weight.imag),
        torch.cat([real - imaginary, -real - imaginary, imaginary]).T,
        torch.cat([inverse.real, inverse.imag]).T,
    )
    return Transforms(*(matrix.to(dtype).contiguous() for matrix in matrices))
