"""The contents of run records and measurement records."""

import re
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from ..config.keys import compute_group_key, compute_hash
from ..config.schema import RunConfig
from ..config.tasks import MeasurementKind

Status = Literal["finished", "collapsed", "diverged"]

GROUP_KEY_IN_NAME = re.compile(r"-seed\d+-([0-9a-f]{16})-[0-9a-f]{16}")
BY_SITE_IMAGE_COUNT = 100  # the images behind `SpectrumValues.by_site`


@dataclass(frozen=True)
class DataInfo:
    fingerprint: str
    train_size: int
    eval_size: int
    channels: int
    classes: tuple[str, ...]
    unofficial: str | None  # how the data differs from the published data set, if it does
    notes: tuple[str, ...]
    majority_fraction: float | None = None  # of the most frequent class in the evaluation split
    image_shape: str | None = None  # as read, before resizing, such as "28x28x1"


@dataclass(frozen=True)
class Provenance:
    data: DataInfo
    code: str
    commit: str | None
    versions: dict[str, str]
    device: str
    threads: int
    precision: str
    compiled: bool = False
    cuda_graphs: bool = False
    jobs_per_gpu: int = 1
    concurrent_runs: int = 1  # the size of the run's group; above 1, `seconds` is no timing


@dataclass(frozen=True, slots=True)
class EpochMetrics:
    """Errors are in percent. In the epoch in which a run diverges, only `seconds` is set."""

    train_loss: float | None
    train_error: float | None
    eval_error: float | None
    eval_top5: float | None
    retained: float | None
    seconds: float


@dataclass(frozen=True)
class RunRecord:
    name: str
    config: RunConfig
    stochastic_error: float | None
    provenance: Provenance
    history: tuple[EpochMetrics, ...]
    date: datetime

    @property
    def error(self) -> float | None:
        """The last epoch's error on the evaluation split, or None if the run diverged."""
        return self.history[-1].eval_error

    @property
    def status(self) -> Status:
        if self.error is None:
            return "diverged"
        return "collapsed" if is_at_chance(self.error, self.provenance.data) else "finished"


@dataclass(frozen=True)
class Scores:
    error: float  # in percent, like `ece` and `vote_error`
    nll: float
    brier: float
    ece: float


@dataclass(frozen=True)
class SampledScores(Scores):
    samples: int
    vote_error: float


@dataclass(frozen=True)
class Uncertainty:
    """The mean variance (Eq. 26) of correct and of incorrect predictions, if there are any."""

    right: float | None
    wrong: float | None


@dataclass(frozen=True)
class SamplingValues:
    deterministic: Scores
    sampled: tuple[SampledScores, ...]
    uncertainty: Uncertainty
    by_class: tuple[Uncertainty, ...]


@dataclass(frozen=True)
class SpectrumValues:
    """For each threshold, the fractions of the coefficients and of the power that pass it."""

    thresholds: tuple[float, ...]
    share: tuple[float, ...]
    power: tuple[float, ...]
    # By site and transform, the power with 0%, 1%, ... 100% pruned. Release 0.3.0 wrote none.
    by_site: dict[str, dict[str, tuple[float, ...]]] = field(default_factory=dict)


@dataclass(frozen=True)
class PhaseTiming:
    with_regularizer: float  # microseconds per image
    without_regularizer: float
    percent: float  # the added time


@dataclass(frozen=True)
class OverheadValues:
    train: PhaseTiming
    test: PhaseTiming


MeasurementValues = SamplingValues | SpectrumValues | OverheadValues


@dataclass(frozen=True)
class MeasurementRecord[Values: MeasurementValues]:
    kind: MeasurementKind
    options: dict[str, int]
    run: str  # the name of the measured run
    config: RunConfig
    provenance: Provenance
    values: Values
    date: datetime


def is_at_chance(error: float, data: DataInfo) -> bool:
    """Whether `error` is hardly lower than that of always predicting the most frequent class.

    The margin is 5% of that error, or half of that accuracy if this is less.
    """
    accuracy = 100 * (data.majority_fraction or 1 / len(data.classes))
    return error >= 100 - accuracy - min(0.05 * (100 - accuracy), accuracy / 2)


def format_run_name(config: RunConfig, *identity: str) -> str:
    """The stem of a run's files. `identity` is the fingerprint, the code and the precision."""
    names = "-".join(part.name for part in (config.dataset, config.model, config.regularizer))
    prefix, key = re.sub(r"[^\w-]", "_", names)[:100], compute_group_key(config)
    return f"{prefix}-seed{config.seed}-{key}-{compute_hash([key, config.seed, *identity])}"


def format_result(record: RunRecord) -> str:
    if record.error is None:
        return f"diverged in epoch {len(record.history)}"
    text = f"{record.config.split} error {record.error:.2f}%"
    if record.status == "collapsed":
        text = f"collapsed to chance level ({text})"
    return f"{text} on unofficial data" if record.provenance.data.unofficial else text
