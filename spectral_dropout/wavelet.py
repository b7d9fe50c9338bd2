"""2D spectral wavelet dropout (Cakaj, Mehnert and Yang, arXiv:2409.18951)."""

import itertools
import math

import torch
from torch import Tensor
from torch.nn import functional as F

from .base import RateRegularizer
from .cache import get_matrix, get_working_dtype

_A = math.sqrt(10)
_B = math.sqrt(5 + 2 * _A)
# The low-pass filter of Daubechies' wavelet with three vanishing moments.
DB3 = tuple(
    numerator / (16 * math.sqrt(2))
    for numerator in (
        1 + _A + _B, 5 + _A + 3 * _B, 10 - 2 * _A + 2 * _B,
        10 - 2 * _A - 2 * _B, 5 + _A - 3 * _B, 1 + _A - _B,
    )
)  # fmt: skip


class WaveletDropout(RateRegularizer):
    """Drops whole detail bands of a one-level db3 transform of each zero-padded map.

    For each sample of (N, C, H, W), each of the three detail bands is dropped in all channels with
    probability `p`, or else divided by 1 - p. The approximation is kept. Eval mode is the identity.
    """

    def __init__(self, p: float = 0.2) -> None:
        super().__init__(p)

    def forward(self, x: Tensor) -> Tensor:
        return _drop_bands(x, self.p, self.training)


def build_band_matrices(length: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    """Build (length, 2, length): the maps from a signal to its approximation and to its detail.

    Each is the transform followed by the inverse of that band alone, so they sum to the identity.
    """
    index = torch.arange(length, device=device)
    offset, parity = index - index[:, None], index[:, None] % 2
    approximation = torch.zeros(length, length, dtype=dtype, device=device)
    for i, j in itertools.product(range(len(DB3)), repeat=2):  # the filter moves in steps of 2
        approximation += DB3[i] * DB3[j] * ((offset == j - i) & (parity == i % 2)).to(dtype)
    return torch.stack([approximation, (offset == 0).to(dtype) - approximation], 1)


def scale_bands(x: Tensor, gains: Tensor) -> Tensor:
    """Multiply each band by its gain. `gains` is (N, 2, 2): low or high along H, then along W.

    The gains are folded into one small matrix per sample, so `x` takes only two matrix products.
    """
    count, channels, height, width = x.shape
    along_height = get_matrix(build_band_matrices, height, x)
    along_width = get_matrix(build_band_matrices, width, x)
    weighted = (gains[:, None, :, :, None] * along_height[:, :, None]).sum(2).to(x.dtype)
    rows = x.permute(0, 2, 3, 1).reshape(count, height, width * channels)
    halves = (weighted.flatten(1, 2) @ rows).view(count * height, 2 * width, channels)
    output = along_width.flatten(1).to(x.dtype).expand(count * height, -1, -1).bmm(halves)
    output = output.view(count, height, width, channels).permute(0, 3, 1, 2).to(x.dtype)
    return output.contiguous() if x.is_contiguous() else output


def _drop_bands(x: Tensor, p: float, training: bool) -> Tensor:
    if x.ndim != 4 or not x.is_floating_point():
        raise ValueError(f"expected floats (N, C, H, W), got {x.dtype} {tuple(x.shape)}")
    if not training or p == 0:
        return x
    ones = x.new_ones(x.shape[0], 3, dtype=get_working_dtype(x))
    return scale_bands(x, F.pad(F.dropout(ones, p), (1, 0), value=1).view(-1, 2, 2))


torch.fx.wrap("_drop_bands")
