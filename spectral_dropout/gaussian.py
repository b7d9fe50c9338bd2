"""Gaussian dropout (Srivastava et al., 2014)."""

import math

import torch
from torch import Tensor

from .base import RateRegularizer


class GaussianDropout(RateRegularizer):
    """Multiplies each element by a draw from N(1, p / (1 - p)), whose variance is dropout's.

    Eval mode is the identity.
    """

    def __init__(self, p: float = 0.5) -> None:
        super().__init__(p)

    def _check_rate(self, p: float) -> None:
        super()._check_rate(p)
        if p == 1:
            raise ValueError(f"p must be below 1, where the variance is infinite, got {p}")

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or self.p == 0:
            return x
        # A CPU vectorizes the draws only for contiguous memory, which channels-last is not.
        noise = x.new_empty(x.numel()).normal_(1, math.sqrt(self.p / (1 - self.p)))
        return x * noise.as_strided(x.shape, torch.empty_like(x).stride())
