"""The preprocessing recipes. Their statistics are fitted on the training split only.

Batches here are float tensors (N, C, H, W). Splits are arrays (N, H, W, C), which are converted
`CHUNK_SIZE` images at a time.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .images import IMAGE_SIZE, Array

CHUNK_SIZE = 1000

_IMAGE_AXES = (1, 2, 3)


class Step(NamedTuple):
    fit: Callable[[Iterable[Tensor]], Tensor]  # from the training batches to a statistic
    apply: Callable[[Tensor, Tensor], Tensor]  # from a batch and that statistic


class Recipe(NamedTuple):
    steps: tuple[str, ...]
    is_scaled: bool = True  # whether it ends by dividing by the overall standard deviation


def resize_batch(batch: Tensor) -> Tensor:
    if batch.shape[-2:] == (IMAGE_SIZE, IMAGE_SIZE):
        return batch
    return F.interpolate(batch, (IMAGE_SIZE, IMAGE_SIZE), mode="bilinear", antialias=True)


def attach_gradient(rounded: Tensor, exact: Tensor) -> Tensor:
    """The values of `rounded`, with the gradient of `exact`."""
    return rounded.detach() + (exact - exact.detach()) if exact.requires_grad else rounded


def fit_mean_image(batches: Iterable[Tensor]) -> Tensor:
    total, count = torch.zeros((), dtype=torch.float64), 0
    for batch in batches:
        total, count = total + batch.sum(0).double(), count + len(batch)
    return (total / count).float()


def fit_mean_deviation(batches: Iterable[Tensor]) -> Tensor:
    return torch.cat([batch.std(_IMAGE_AXES) for batch in batches]).mean()


def normalize_contrast(batch: Tensor, mean_deviation: Tensor) -> Tensor:
    """Center each image, and scale it by mean(s) / max(s, 40), s being its standard deviation."""
    std, mean = torch.std_mean(batch, _IMAGE_AXES, keepdim=True)
    return (batch - mean) * (mean_deviation / std.clamp(min=40))


def fit_whitening_matrix(batches: Iterable[Tensor]) -> Tensor:
    """ZCA: V diag(sqrt(mean(d)) / max(sqrt(d), 10)) V^T, from the covariance's eigenpairs."""
    total = products = torch.zeros((), dtype=torch.float64)
    count = 0
    for batch in batches:
        rows = batch.flatten(1)
        total, count = total + rows.sum(0).double(), count + len(rows)
        products = (rows.T @ rows).double().add_(products)
    mean = total / count
    eigenvalues, eigenvectors = torch.linalg.eigh(products / count - torch.outer(mean, mean))
    eigenvalues = eigenvalues.clamp(min=0)
    gains = eigenvalues.mean().sqrt() / eigenvalues.sqrt().clamp(min=10)
    matrix: Tensor = (eigenvectors * gains) @ eigenvectors.T
    return matrix.float()


def whiten_batch(batch: Tensor, matrix: Tensor) -> Tensor:
    return (batch.flatten(1) @ matrix).view(batch.shape)


def build_blur_matrix(batches: Iterable[Tensor]) -> Tensor:
    """One axis of a 7x7 Gaussian window of sigma 2, mirrored at the edges."""
    window = torch.signal.windows.gaussian(7, std=2)
    impulses = F.pad(torch.eye(IMAGE_SIZE)[:, None], (3, 3), mode="reflect")
    return F.conv1d(impulses, (window / window.sum()).view(1, 1, 7))[:, 0]


def normalize_local_contrast(batch: Tensor, blur: Tensor) -> Tensor:
    """In each channel, remove the local mean and divide by the local deviation.

    The divisor is at least the channel's mean local deviation, so flat regions are not amplified.
    """
    centered = batch - blur.T @ (batch @ blur)
    deviation = (blur.T @ (centered.square() @ blur)).sqrt_()
    floor = deviation.mean((2, 3), keepdim=True).clamp(min=1e-2)
    return centered / deviation.clamp(min=floor)


STEPS = {
    "mean": Step(fit_mean_image, torch.sub),
    "contrast": Step(fit_mean_deviation, normalize_contrast),
    "whitening": Step(fit_whitening_matrix, whiten_batch),
    "local_contrast": Step(build_blur_matrix, normalize_local_contrast),
}
RECIPES = {
    "mean": Recipe(("mean",)),
    "zca": Recipe(("mean", "contrast", "whitening")),
    "lcn": Recipe(("mean", "local_contrast")),
    "centered": Recipe(("mean",), is_scaled=False),
    "zca_unscaled": Recipe(("mean", "contrast", "whitening"), is_scaled=False),
}


class Preprocessor(nn.Module):
    """A fitted recipe. Each buffer is the statistic of the step that it is named after."""

    def __init__(self) -> None:
        super().__init__()
        self.divisor = 1.0

    def apply_steps(self, batch: Tensor) -> Tensor:
        batch = resize_batch(batch)
        for name, statistic in self.named_buffers():
            batch = STEPS[name].apply(batch, statistic)
        return batch

    def forward(self, batch: Tensor) -> Tensor:
        """Values are rounded to float16, as the prepared arrays are. Gradients are not."""
        batch = self.apply_steps(batch)
        return attach_gradient((batch.half() / self.divisor).float(), batch / self.divisor)

    def export_state(self) -> dict[str, Any]:
        """Tensors and plain values. Of the symmetric whitening matrix, only the upper triangle."""
        statistics = dict(self.named_buffers())
        if (matrix := statistics.get("whitening")) is not None:
            statistics["whitening"] = matrix[_create_triangle_mask(len(matrix))]
        return {"statistics": statistics, "divisor": self.divisor}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        preprocessor = cls()
        preprocessor.divisor = float(state["divisor"])
        for name, statistic in state["statistics"].items():
            is_triangle = name == "whitening"
            preprocessor.register_buffer(
                name, _expand_triangle(statistic) if is_triangle else statistic
            )
        return preprocessor


def _create_triangle_mask(size: int) -> Tensor:
    return torch.ones(size, size, dtype=torch.bool).triu_()


def _expand_triangle(triangle: Tensor) -> Tensor:
    size = math.isqrt(2 * len(triangle))
    mask = _create_triangle_mask(size)
    upper = triangle.new_zeros(size, size).masked_scatter_(mask, triangle)
    return torch.where(mask, upper, upper.T)


def _iterate_batches(pixels: Array, preprocessor: Preprocessor) -> Iterator[Tensor]:
    for start in range(0, len(pixels), CHUNK_SIZE):
        chunk = pixels[start : start + CHUNK_SIZE].transpose(0, 3, 1, 2)
        yield preprocessor.apply_steps(torch.from_numpy(chunk.astype(np.float32, order="C")))


def _transform_images(pixels: Array, preprocessor: Preprocessor) -> tuple[Tensor, float]:
    """The processed images as float16 (N, H, W, C), and their overall standard deviation."""
    images = torch.empty(len(pixels), IMAGE_SIZE, IMAGE_SIZE, pixels.shape[-1], dtype=torch.float16)
    total = sum_of_squares = 0.0
    batches = _iterate_batches(pixels, preprocessor)
    for chunk, batch in zip(images.split(CHUNK_SIZE), batches, strict=True):
        chunk.copy_(batch.permute(0, 2, 3, 1))
        total += batch.sum().item()
        sum_of_squares += batch.square().sum().item()
    return images, max(sum_of_squares / images.numel() - (total / images.numel()) ** 2, 0) ** 0.5


def preprocess(recipe: str, train: Array, evaluation: Array) -> tuple[Array, Array, Preprocessor]:
    """Fit `recipe` on `train`. Return both processed splits, and the fitted recipe."""
    preprocessor = Preprocessor()
    for name in RECIPES[recipe].steps:
        preprocessor.register_buffer(name, STEPS[name].fit(_iterate_batches(train, preprocessor)))
    train_images, deviation = _transform_images(train, preprocessor)
    eval_images, _ = _transform_images(evaluation, preprocessor)
    if RECIPES[recipe].is_scaled and deviation > 1e-3:  # identical images leave only rounding noise
        preprocessor.divisor = deviation
    divisor = preprocessor.divisor
    return train_images.div_(divisor).numpy(), eval_images.div_(divisor).numpy(), preprocessor
