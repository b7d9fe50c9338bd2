"""The settings that define a run."""

from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec

# A tree of YAML values, as Hydra composes it or a record stores it.
Tree = dict[str, Any]
Split = Literal["test", "val"]


@dataclass(frozen=True)
class DatasetMeta:
    label: str = ""
    channels: int = 3
    sizes: tuple[int, int] = (0, 0)  # the nominal training and test image counts
    extra_images: int = 0  # added to the training images by `extra=true`


@dataclass(frozen=True)
class StepCost:
    """Milliseconds per image of a training step, on the reference CPU of docs/performance.md."""

    colour: float = 0
    grey: float | None = None
    at_depth: int = 1


@dataclass(frozen=True)
class ModelMeta:
    label: str = ""
    lr: float | None = None
    eta: float = 0.3
    sites: dict[str, str | list[str]] = field(default_factory=dict)  # by position name
    scan: list[str] | None = None
    variants: dict[str, list[str]] = field(default_factory=dict)
    least_depth: dict[str, int] = field(default_factory=dict)
    ms_per_image: StepCost = StepCost()


class SearchRange(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    low: float
    high: float
    log: bool = False  # sample the logarithm uniformly
    integer: bool = False


# Choices or a range for `lr` (in multiples of the model's), `position` and each argument.
SearchSpace = dict[str, list[Any] | SearchRange | None]


@dataclass(frozen=True)
class TrialGrid:
    rates: list[float]  # multiples of the model's learning rate
    values: list[dict[str, Any]]  # keyword arguments of the regularizer


@dataclass(frozen=True)
class RegularizerMeta:
    label: str = ""
    sites: str | None = None  # an entry of ModelMeta.sites that replaces the default position
    family: str | None = None  # the regularizer whose tuned values this one inherits
    fixed: tuple[str, ...] = ()  # the arguments that `label` promises, which no study changes
    search: SearchSpace = field(default_factory=dict)
    trials: TrialGrid | None = None  # a grid, which replaces `search`


@dataclass(frozen=True)
class RecipeMeta:
    """Of an optimizer or a schedule."""

    label: str = ""
    lr: float | None = None  # an optimizer's default rate, in place of the model's


@dataclass(frozen=True)
class Component[Meta]:
    """An option of a config group that has a `_target_`. `meta` is in no key or record."""

    name: str
    target: str | None  # None for regularizer=none
    arguments: dict[str, Any]
    meta: Meta


type DatasetConfig = Component[DatasetMeta]
type ModelConfig = Component[ModelMeta]
type RegularizerConfig = Component[RegularizerMeta]


@dataclass(frozen=True)
class Augmentation:
    flip: bool
    crop: int


@dataclass(frozen=True)
class TrainingConfig:
    seed: int
    epochs: int
    batch_size: int
    lr: float
    lr_drops: tuple[float, ...]  # fractions of the run at which the rate is divided by 10
    warmup_epochs: float
    momentum: float
    weight_decay: float
    max_grad_norm: float | None
    label_smoothing: float
    augment: Augmentation


@dataclass(frozen=True)
class RunConfig(TrainingConfig):
    dataset: DatasetConfig
    model: ModelConfig
    regularizer: RegularizerConfig
    optimizer: Component[RecipeMeta]
    schedule: Component[RecipeMeta]
    sites: tuple[str, ...]  # `position.at`; empty without a regularizer
    split: Split
    profile: str  # a label only: it is in no key


@dataclass(frozen=True)
class Profile:
    """A compute budget. See configs/profile/paper.yaml."""

    name: str
    epochs: int
    epochs_for: dict[str, dict[str, int]]
    depth: int
    seeds: list[int]
    samples: int
    timing_rounds: int
    tune_on: list[str]
    generated_images: int | None
    least_steps: int = 0

    def get_epochs(self, model: str, dataset: str) -> int:
        return self.epochs_for.get(model, {}).get(dataset, self.epochs)
