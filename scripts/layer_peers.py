"""What a user would write instead of the layer: the same mathematics, from stock parts."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from spectral_dropout.transforms import build_dct_matrix, find_squarest_grid


def mask_coefficients(
    coefficients: Tensor, p: float, tau: float | None, eta: float | None = None
) -> Tensor:
    magnitudes = coefficients.detach().abs()
    threshold: Tensor | float = tau or 0.0
    if eta is not None:
        samples = magnitudes.flatten(1)
        pruned_count = samples.shape[1] - round(eta * samples.shape[1])
        threshold = samples.kthvalue(pruned_count).values.view(-1, *[1] * (magnitudes.ndim - 1))
    kept = (magnitudes > threshold) & (torch.rand_like(magnitudes) >= p)  # faster than bernoulli_
    return coefficients * kept / (1 - p)


def run_on_torch_dct(x: Tensor, p: float, tau: float, transform: str = "hyper2d") -> Tensor:
    """Compute the layer with torch-dct's FFTs."""
    import torch_dct  # the GPU benchmark runs without it

    def mask(coefficients: Tensor) -> Tensor:
        return mask_coefficients(coefficients, p, tau)

    if transform == "spatial2d":
        y: Tensor = torch_dct.idct_2d(mask(torch_dct.dct_2d(x, "ortho")), "ortho")
        return y
    y = x.movedim(1, -1)
    if transform == "hyper1d":
        y = torch_dct.idct(mask(torch_dct.dct(y, "ortho")), "ortho")
    else:
        grid = torch_dct.dct_2d(y.unflatten(-1, find_squarest_grid(x.shape[1])), "ortho")
        y = torch_dct.idct_2d(mask(grid), "ortho").flatten(-2)
    return y.movedim(-1, 1)


class TwoConvolutions(nn.Module):
    """The paper's construction: a fixed 1x1 convolution each way, in the dtype of `like`."""

    def __init__(self, like: Tensor, p: float, tau: float | None, eta: float | None = None) -> None:
        super().__init__()
        basis = build_dct_matrix(find_squarest_grid(like.shape[1]), torch.float32, like.device)
        self.weight = basis.to(like.dtype)[..., None, None]
        self.inverse_weight = self.weight.transpose(0, 1).contiguous()
        self.mask_arguments = p, tau, eta

    def forward(self, x: Tensor) -> Tensor:
        masked = mask_coefficients(F.conv2d(x, self.weight), *self.mask_arguments)
        return F.conv2d(masked, self.inverse_weight)
