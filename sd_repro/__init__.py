"""A reproduction of "Regularization of Deep Neural Networks with Spectral Dropout"."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .experiments.cli.notebook import show, train
    from .experiments.inference.loading import load_model
    from .experiments.report.summary import load_runs

__all__ = ["load_model", "load_runs", "show", "train"]

_MODULES = {
    "load_model": "inference.loading",
    "load_runs": "report.summary",
    "show": "cli.notebook",
    "train": "cli.notebook",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that importing a model does not import Hydra."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".experiments.{_MODULES[name]}", __name__), name)
