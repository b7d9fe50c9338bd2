"""Units of work: training a run, or measuring one."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from .keys import DATA_COPY, compute_group_key, compute_hash, format_run_label
from .schema import RunConfig

MeasurementKind = Literal["sampling", "spectrum", "overhead"]

# The name under which a record stores the `size` of each kind of measurement.
SIZE_NAMES = {"sampling": "samples", "spectrum": "images", "overhead": "rounds"}


@dataclass(frozen=True)
class Measurement:
    kind: MeasurementKind
    size: int  # Monte Carlo samples, images or timing rounds

    @property
    def options(self) -> dict[str, int]:
        return {SIZE_NAMES[self.kind]: self.size}

    @property
    def needs_weights(self) -> bool:
        return self.kind != "overhead"


@dataclass(frozen=True)
class Task:
    config: RunConfig
    measurement: Measurement | None = None

    @property
    def needs_training(self) -> bool:
        return self.measurement is None or self.measurement.needs_weights

    @cached_property
    def key(self) -> str:
        config = self.config
        data_copy = [config.dataset.arguments.get(name) for name in DATA_COPY]
        measurement = self.measurement and [self.measurement.kind, self.measurement.size]
        return compute_hash([compute_group_key(config), config.seed, data_copy, measurement])

    def format_label(self, extra_keys: Sequence[str] = ()) -> str:
        label = format_run_label(self.config, extra_keys)
        return f"{self.measurement.kind} of {label}" if self.measurement else label


def deduplicate_tasks(tasks: Iterable[Task]) -> list[Task]:
    return list({task.key: task for task in tasks}.values())
