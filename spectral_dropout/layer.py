"""The spectral dropout module."""

from collections.abc import Callable
from typing import Any, Self

import torch
from torch import Tensor

from .base import Regularizer
from .domain import Domain, get_channel_axis
from .functional import Gradient, Settings, mask_spectrum, validate_settings
from .masks import Masking, Rescale, compute_threshold_mask
from .transforms import Transform


class SpectralDropout(Regularizer):
    """Prunes the weak DCT coefficients of its input, and in training drops others at random.

    Unlike `nn.Dropout`, it is by default not the identity in eval mode: the pruning stays on.
    Each argument is also an attribute. Assigning `tau` clears `eta`, and the reverse.

    Args:
        p: The probability of dropping a coefficient that passed the threshold.
        tau: Keep the coefficients whose magnitude is strictly above this.
        eta: Or keep this fraction of them, counted over the channel axis and the axes after it.
            It is 0.3 when neither `tau` nor `eta` is given.
        transform: A DCT along the channels ("hyper1d"), over the channels laid out on a grid
            ("hyper2d"), or over each channel's height and width ("spatial2d"). Or an orthonormal
            (C, C) matrix with one basis vector per row, or a function from C to such a matrix.
        gradient: The true derivative ("masked"), or one that passes the threshold and obeys
            only the random mask ("straight_through").
        dim: The channel axis. It defaults to 1, except that a 3-D input must name it.
        rescale: Divide by 1 - p in training. If false, multiply by 1 - p in eval instead.
            If "never", do neither.
        prune_in_eval: If false, the threshold acts in training only.
        signed: Apply the threshold to signed values, so that no negative coefficient passes it.

    Shape:
        (N, C), (N, C, L), (N, tokens, C), (N, C, H, W) or (N, C, D, H, W), in and out.
    """

    p: float
    tau: float | None
    eta: float | None
    transform: Transform
    gradient: Gradient
    dim: int | None
    rescale: Rescale
    # Also the values of layers that were pickled without them.
    prune_in_eval: bool = True
    signed: bool = False

    def __init__(
        self,
        p: float = 0.2,
        *,
        tau: float | None = None,
        eta: float | None = None,
        transform: Transform = "hyper2d",
        gradient: Gradient = "masked",
        dim: int | None = None,
        rescale: Rescale = True,
        prune_in_eval: bool = True,
        signed: bool = False,
    ) -> None:
        super().__init__()
        self._set_settings(
            Settings(p, tau, eta, transform, gradient, dim, rescale, prune_in_eval, signed)
        )

    def _get_settings(self) -> Settings:
        return Settings(
            self.p, self.tau, self.eta, self.transform,
            self.gradient, self.dim, self.rescale, self.prune_in_eval, self.signed,
        )  # fmt: skip

    def _set_settings(self, settings: Settings) -> None:
        vars(self).update(validate_settings(settings)._asdict())

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in Settings._fields:
            return super().__setattr__(name, value)
        settings = self._get_settings()
        if name in ("tau", "eta") and value is not None:
            settings = settings._replace(tau=None, eta=None)
        return self._set_settings(settings._replace(**{name: value}))

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Let a basis matrix follow the device but not the dtype, which would round it."""
        if isinstance(self.transform, Tensor) and not (moved := fn(self.transform)).is_meta:
            vars(self)["transform"] = self.transform.to(moved.device)
        super()._apply(fn, recurse)  # type: ignore[no-untyped-call]
        return self

    def forward(self, x: Tensor) -> Tensor:
        return _run_layer(self, x)

    @torch.no_grad()
    def retained(self, x: Tensor) -> Tensor:
        """Return the fraction of the coefficients of `x` that pass the threshold (Eq. 12)."""
        domain = Domain(x, get_channel_axis(x, self.dim, self.transform), self.transform)
        masking = Masking(self.tau, self.eta, signed=self.signed)
        return compute_threshold_mask(domain.transform(x), masking).float().mean()

    def extra_repr(self) -> str:
        settings = self._get_settings()._asdict()
        del settings["eta" if self.eta is None else "tau"]
        return ", ".join(f"{name}={_format_value(value)}" for name, value in settings.items())


def _format_value(value: object) -> str:
    if isinstance(value, Tensor):
        return f"<matrix {tuple(value.shape)}>"
    return getattr(value, "__name__", repr(value))


def _run_layer(layer: SpectralDropout, x: Tensor) -> Tensor:
    return mask_spectrum(x, layer._get_settings(), layer.training)


torch.fx.wrap("_run_layer")  # torch.fx records one call, which follows the layer's mode
