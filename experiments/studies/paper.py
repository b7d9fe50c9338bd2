"""The paper's own numbers. Outputs show them only where they are marked as the paper's."""

from dataclasses import dataclass
from pathlib import Path

import msgspec

from ..config.schema import RunConfig


@dataclass(frozen=True)
class PowerLoss:
    pruned: int
    lost: float


@dataclass(frozen=True)
class PaperResults:
    """See paper.yaml."""

    errors: dict[str, dict[str, dict[str, float]]]  # by data set, model and regularizer
    literature: dict[str, dict[str, float]]
    transforms: dict[str, float]
    samples: dict[int, float]
    best_eta: dict[str, float]
    best_sites: dict[str, str]
    uncertainty_ratios: tuple[int, int]
    power: PowerLoss
    microseconds: dict[str, dict[str, float]]  # by regularizer and phase

    def get_error(self, config: RunConfig) -> float | None:
        """The test error for the data set, model and regularizer of `config`, if it has one."""
        errors = self.errors.get(config.dataset.name, {}).get(config.model.name, {})
        return errors.get(config.regularizer.name) if config.split == "test" else None

    def compute_overhead(self, regularizer: str, phase: str) -> float:
        """In percent."""
        return 100 * (self.microseconds[regularizer][phase] / self.microseconds["none"][phase] - 1)


PAPER = msgspec.yaml.decode(Path(__file__).with_name("paper.yaml").read_bytes(), type=PaperResults)
