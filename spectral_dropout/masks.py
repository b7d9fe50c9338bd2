"""The two parts of the mask in Eq. 8-12. Each is int8, and 1 where a coefficient is kept."""

from typing import Literal, NamedTuple

import torch
from torch import Tensor

from .tracing import is_eager

Rescale = bool | Literal["never"]


class Masking(NamedTuple):
    """What one call does to the coefficients. Exactly one of `tau` and `eta` is set."""

    tau: float | None
    eta: float | None
    p: float = 0.0  # 0 in eval mode
    scale: float = 1.0
    straight_through: bool = False
    signed: bool = False  # a negative coefficient counts as 0

    def count_kept(self, sample_size: int) -> int:
        """Return how many of a sample's largest coefficients pass, before ties."""
        return sample_size if self.eta is None else max(1, round(self.eta * sample_size))


def compute_threshold_mask(coefficients: Tensor, masking: Masking) -> Tensor:
    """Keep the magnitudes above `tau`, or else the largest fraction `eta` of each row."""
    magnitudes = coefficients.detach().relu() if masking.signed else coefficients.detach().abs()
    if masking.tau is not None:
        # On a CPU, comparing in place is several times faster than comparing into booleans.
        return magnitudes.gt_(masking.tau).to(torch.int8)
    kept_count = masking.count_kept(magnitudes.shape[-1])
    if kept_count == magnitudes.shape[-1]:
        return torch.ones_like(magnitudes, dtype=torch.int8)
    if not is_eager(magnitudes):  # ONNX has no bit cast
        magnitudes = torch.where(magnitudes.isnan(), torch.inf, magnitudes)
        cut = magnitudes.topk(kept_count, sorted=False).values.amin(-1, keepdim=True)
        return ((magnitudes >= cut) & (magnitudes > 0)).to(torch.int8)
    # Non-negative floats are ordered as their bits are, and integers are faster to select from.
    bits = magnitudes.view(torch.int64 if magnitudes.dtype == torch.float64 else torch.int32)
    cut = bits.topk(kept_count, sorted=False).values.amin(-1, keepdim=True)  # faster than kthvalue
    return bits.ge_(cut.clamp(min=1)).to(torch.int8)  # keeps ties at the cut, and never a zero


def draw_bernoulli_mask(like: Tensor, p: float) -> Tensor:
    """Drop each element with probability `p`, drawing from torch's global generator."""
    if like.device.type != "cpu" or torch.compiler.is_compiling() or not 2**-8 <= p <= 1 - 2**-8:
        return (torch.rand(like.shape, device=like.device) >= p).to(torch.int8)
    # A CPU draws serially, so each 64-bit draw serves four elements. That rounds p to 2^-16.
    draws = torch.randint(-(2**63), 2**63 - 1, ((like.numel() + 3) // 4,), device=like.device)
    uniform = draws.view(torch.int16)[: like.numel()].view(like.shape)
    return uniform.ge_(round(p * 2**16) - 2**15).to(torch.int8)


def get_scale(p: float, training: bool, rescale: Rescale) -> float:
    """Return the factor that makes the eval output equal the mean training output."""
    if rescale == "never":
        return 1.0
    if training:
        return 1 / (1 - p) if rescale and p < 1 else 1.0
    return 1.0 if rescale else 1 - p
