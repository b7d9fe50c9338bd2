"""Equivalent forms of convolutions, in shapes that fill a GPU's tensor cores."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

CHANNEL_MULTIPLE = 8  # tensor cores need channel counts that are divisible by it


def is_plain_conv(conv: nn.Conv2d, kernel_size: int) -> bool:
    """Whether `conv` has a bias, keeps the size of the maps, and has every other default."""
    geometry = conv.kernel_size, conv.padding, conv.stride, conv.dilation, conv.groups
    expected = (kernel_size,) * 2, (kernel_size // 2,) * 2, (1, 1), (1, 1), 1
    return geometry == expected and conv.padding_mode == "zeros" and conv.bias is not None


def is_conv_pool_relu(layers: Sequence[nn.Module]) -> bool:
    """Whether `layers` are a block of LeNet, which `run_conv_pool_relu` can compute."""
    if [type(layer) for layer in layers] != [nn.Conv2d, nn.MaxPool2d, nn.ReLU]:
        return False
    conv, pool, _ = layers
    assert isinstance(conv, nn.Conv2d)
    return is_plain_conv(conv, 5) and repr(pool) == repr(nn.MaxPool2d(2))


def run_padded_conv(conv: nn.Conv2d, x: Tensor) -> Tensor:
    """Zero-pad the input channels. It suits a first layer, which has 1 or 3."""
    padding = (0, 0, 0, 0, 0, -x.shape[1] % CHANNEL_MULTIPLE)
    x, weight = (
        F.pad(tensor, padding).contiguous(memory_format=torch.channels_last)
        for tensor in (x, conv.weight)
    )
    output: Tensor = conv._conv_forward(x, weight, conv.bias)
    return output


def run_conv_pool_relu(conv: nn.Conv2d, x: Tensor) -> Tensor:
    """A 5x5 convolution, 2x2 max pool and ReLU, as a 3x3 convolution over 2x2 pixel blocks.

    The four positions of a pooling window become four groups of output channels. That takes 1.44
    times the multiplications, in larger matrices.
    """
    batch_size, channels, height, width = x.shape
    blocks = x.permute(0, 2, 3, 1).reshape(batch_size, height // 2, 2, width // 2, 2, channels)
    blocks = blocks.permute(0, 1, 3, 2, 4, 5).flatten(3)
    offsets = [(column, 1 - column, row, 1 - row) for row in (0, 1) for column in (0, 1)]
    kernel = torch.stack([F.pad(conv.weight, offset) for offset in offsets])
    kernel = kernel.reshape(-1, channels, 3, 2, 3, 2).permute(0, 2, 4, 3, 5, 1).flatten(3)
    blocks, kernel = (
        F.pad(tensor, (0, -4 * channels % CHANNEL_MULTIPLE)).permute(0, 3, 1, 2)
        for tensor in (blocks, kernel)
    )
    windows = F.conv2d(blocks, kernel, padding=1).permute(0, 2, 3, 1).unflatten(3, (4, -1))
    output: Tensor = _MaxBiasReLU.apply(windows, conv.bias)
    return output.permute(0, 3, 1, 2)


class _MaxBiasReLU(torch.autograd.Function):
    """relu(max over axis 3 + bias). Saves one byte per output: the argmax, or 4 where inactive."""

    @staticmethod
    def forward(ctx: Any, windows: Tensor, bias: Tensor) -> Tensor:
        a, b, c, d = windows.unbind(3)
        maximum = torch.maximum(torch.maximum(a, b), torch.maximum(c, d))
        index = torch.where(c == maximum, 2, 3)
        index = torch.where(a == maximum, 0, torch.where(b == maximum, 1, index))
        output = F.relu((maximum + bias).to(windows.dtype))
        ctx.save_for_backward(torch.where(output > 0, index, 4).to(torch.int8))
        ctx.bias_dtype = bias.dtype
        return output

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        (index,) = ctx.saved_tensors
        positions = torch.arange(4, device=index.device, dtype=torch.int8)[:, None]
        window_gradient = torch.where(index.unsqueeze(3) == positions, gradient.unsqueeze(3), 0)
        bias_gradient = torch.where(index < 4, gradient, 0).sum((0, 1, 2), dtype=ctx.bias_dtype)
        return window_gradient, bias_gradient
