"""What our layers share."""

from typing import Any

from torch import nn

from .checks import check_number


def _do_nothing(module: nn.Module, args: object) -> None:
    pass


class Regularizer(nn.Module):
    """A layer that samples in training, and that may act in eval too."""

    def __init__(self) -> None:
        super().__init__()
        # In eval, torch's transformer layers take a fused path that leaves out their dropout
        # modules. They forgo it when any submodule has a hook.
        self.register_forward_pre_hook(_do_nothing)


class RateRegularizer(Regularizer):
    """A layer whose one setting is the rate `p`, validated on every assignment."""

    def __init__(self, p: float) -> None:
        super().__init__()
        self.p = p

    def _check_rate(self, p: float) -> None:
        check_number("p", p, 0, 1)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "p":
            self._check_rate(value)
        super().__setattr__(name, value)

    def extra_repr(self) -> str:
        return f"p={self.p}"
