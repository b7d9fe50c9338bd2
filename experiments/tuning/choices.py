"""The settings that tuning chose, and which of them apply to a run."""

from dataclasses import dataclass, field
from typing import NamedTuple

from ..config.builder import ConfigBuilder
from ..config.schema import RegularizerMeta, Tree
from ..config.serialization import THRESHOLDS, parse_component
from ..config.trees import flatten_tree, omit_keys


class ChoiceKey(NamedTuple):
    """The names of three components."""

    dataset: str
    model: str
    regularizer: str


@dataclass(frozen=True)
class Budget:
    trials: int
    seeds: tuple[int, ...]
    epochs: int
    max_grad_norm: float | None


@dataclass(frozen=True)
class Choice:
    settings: Tree  # under dotted keys
    budget: Budget | None  # of the search that chose `settings`; None if none is known to have


@dataclass(frozen=True)
class Choices:
    """The contents of a tuned.yaml."""

    entries: dict[ChoiceKey, Choice] = field(default_factory=dict)
    # By data set and model, the sites for the regularizers whose entries name none.
    positions: dict[tuple[str, str], list[str]] = field(default_factory=dict)

    def find_entry(self, dataset: str, model: str, regularizer: str) -> ChoiceKey | None:
        """The entry for `dataset`, or else for CIFAR-10, or else for any other data set."""
        datasets = (dataset, "cifar10", *(key.dataset for key in self.entries))
        keys = (ChoiceKey(name, model, regularizer) for name in datasets)
        return next((key for key in keys if key in self.entries), None)

    def find_position(self, dataset: str, model: str) -> list[str] | None:
        """Likewise, the shared sites of a model."""
        datasets = (dataset, "cifar10", *(name for name, _ in self.positions))
        return next(filter(None, (self.positions.get((name, model)) for name in datasets)), None)

    def is_replaceable(self, key: ChoiceKey) -> bool:
        """Whether a search may write this entry: it never replaces what a user wrote."""
        return key not in self.entries or self.entries[key].budget is not None


def get_fixed_settings(builder: ConfigBuilder, regularizer: str) -> Tree:
    """The settings that a regularizer's label promises: its identity, and its `meta.fixed`."""
    option = builder.load_option("regularizer", regularizer)
    fixed_keys = parse_component(option, RegularizerMeta).meta.fixed
    leaves = flatten_tree(option)
    keys = ("name", "_target_", "meta.label", *fixed_keys)
    return {f"regularizer.{key}": leaves[key] for key in keys if key in leaves}


def inherit_settings(settings: Tree, family: Tree, variant: Tree) -> Tree:
    """The `settings` tuned for the option `family`, less those that `variant` lacks or sets."""
    inherited, own = (flatten_tree(option, "regularizer.") for option in (family, variant))
    keys = [key for key in inherited | own if inherited.get(key) != own.get(key)]
    keys += THRESHOLDS if set(keys) & set(THRESHOLDS) else ()
    return omit_keys(settings, *keys, *(inherited.keys() - own.keys()))
