"""Controls: spectral dropout with one part removed or replaced."""

from typing import Any

import torch
from torch import Tensor

from spectral_dropout import SpectralDropout


def build_identity_basis(channel_count: int) -> Tensor:
    return torch.eye(channel_count)


# torch.compile cannot trace a torch.Generator.
@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def build_random_basis(channel_count: int) -> Tensor:
    matrix = torch.empty(channel_count, channel_count, dtype=torch.float64)
    return torch.nn.init.orthogonal_(matrix, generator=torch.Generator().manual_seed(0))


class NoTransform(SpectralDropout):
    """The threshold and the random mask act on the activations themselves."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.transform = build_identity_basis


class RandomBasis(SpectralDropout):
    """One fixed random orthogonal matrix over the channels replaces the DCT."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.transform = build_random_basis


class NoTestThreshold(SpectralDropout):
    """Trains as spectral dropout does, and prunes nothing in eval mode."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.prune_in_eval = False
