"""The regularizers that the paper compares with (Eq. 2-5)."""

from typing import Any

from torch import Tensor, nn
from torch.func import functional_call
from torch.nn import functional as F

from .base import RateRegularizer

WEIGHT_LAYERS = (nn.Linear, nn.modules.conv._ConvNd)


class ClassicDropout(RateRegularizer):
    """Dropout as first published: no scaling in training, and a factor of 1 - p in eval."""

    def __init__(self, p: float = 0.5) -> None:
        super().__init__(p)

    def forward(self, x: Tensor) -> Tensor:
        return F.dropout(x, self.p, self.training) * (1 - self.p)


class DropConnect(RateRegularizer):
    """Drops each weight of a linear or convolutional layer with probability `p`.

    One mask serves the whole batch, and the bias is left alone. The weights that remain are
    divided by 1 - p, so that eval mode is the plain layer.
    """

    def __init__(self, layer: nn.Module, p: float = 0.5) -> None:
        super().__init__(p)
        if not isinstance(layer, WEIGHT_LAYERS):
            raise TypeError(f"layer must be linear or convolutional, got {type(layer).__name__}")
        if "weight" not in dict(layer.named_parameters(recurse=False)):
            raise TypeError("layer must hold its weight directly, not parametrized or pruned")
        self.layer = layer

    @property
    def weight(self) -> Tensor:
        return self.layer.weight

    @property
    def bias(self) -> Tensor | None:
        return self.layer.bias

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        if not self.training:
            return self.layer(*args, **kwargs)
        masked = F.dropout(self.weight, self.p)
        return functional_call(self.layer, {"weight": masked}, args, kwargs)
