"""The runs of one config over its seeds."""

import statistics
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

from ..config.schema import RunConfig
from ..config.tasks import Measurement, Task
from ..storage.record_files import Record
from ..storage.records import MeasurementRecord, MeasurementValues, RunRecord, Status
from ..storage.store import ResultStore
from ..tuning.choices import Budget
from ..tuning.search import Search

TuningLabel = Literal[
    "tuned", "carried over", "default choices", "chosen without clipping", "hand-edited", "untuned"
]
CsvRow = dict[str, object]

FAILURES: tuple[Status, ...] = ("diverged", "collapsed")
OTHER_SETTING = "not the paper's setting"


class GroupKey(NamedTuple):
    """A group's place in its study."""

    model: str
    regularizer: str
    variant: str = ""


def format_mean_std(values: Collection[float], digits: int = 2) -> str:
    """The mean, and the sample standard deviation if there are several values."""
    if not values:
        return "not run"
    mean = f"{statistics.fmean(values):.{digits}f}"
    return mean if len(values) == 1 else f"{mean} ± {statistics.stdev(values):.{digits}f}"


def is_timed(record: Record) -> bool:
    """Whether the job had its device to itself. Otherwise its `seconds` are no timing."""
    return record.provenance.jobs_per_gpu == record.provenance.concurrent_runs == 1


@dataclass(frozen=True)
class RunGroup:
    """A study names the fields up to `fallback`, and `load_records` fills in the rest."""

    config: RunConfig
    seeds: Sequence[int] = ()  # those that the study asks for
    tuning: TuningLabel = "untuned"
    budget: Budget | None = None  # of the search that chose the settings, if one did
    measurement: Measurement | None = None
    is_deferred: bool = False  # its settings wait for a search
    search: Search | None = None  # of which the group is a trial
    is_stochastic: bool = False  # its errors are those of one pass with the regularizer on
    fallback: "RunGroup | None" = None  # the same row at its tuned settings, see `load_groups`
    replaces: "RunGroup | None" = None  # the group whose fallback this is
    runs: Mapping[int, RunRecord] = field(default_factory=dict)  # by seed
    measurements: Mapping[int, MeasurementRecord[Any]] = field(default_factory=dict)
    stale_seeds: Sequence[int] = ()  # those with a record from other code

    def load_records(self, store: ResultStore) -> "RunGroup":
        config, measurement = self.config, self.measurement
        runs = store.select_runs(config) if self._needs_runs else {}
        measurements = store.select_measurements(config, measurement) if measurement else {}
        return self.attach_records(store, runs, measurements)

    def attach_records(
        self,
        store: ResultStore,
        runs: Mapping[int, RunRecord],
        measurements: Mapping[int, MeasurementRecord[Any]],
    ) -> "RunGroup":
        records: list[Record] = [*runs.values(), *measurements.values()]
        stale_seeds = {record.config.seed for record in records if not store.is_current(record)}
        return replace(self, runs=runs, measurements=measurements, stale_seeds=sorted(stale_seeds))

    def list_tasks(self, seed: int) -> list[Task]:
        config = replace(self.config, seed=seed)
        tasks = [Task(config)] if self._needs_runs else []
        return [*tasks, Task(config, self.measurement)] if self.measurement else tasks

    def list_missing_tasks(self) -> list[Task]:
        if self.replaces:
            return self.replaces.list_missing_tasks()
        tasks = (task for seed in self.missing_seeds for task in self.list_tasks(seed))
        return [task for task in tasks if task.measurement or task.config.seed not in self.runs]

    @property
    def _needs_runs(self) -> bool:
        return self.measurement is None or self.measurement.needs_weights

    @property
    def heading(self) -> str:
        return f"{self.config.model.meta.label} on {self.config.dataset.meta.label}"

    @property
    def title(self) -> str:
        return f"{self.heading}, {OTHER_SETTING}" if self.replaces else self.heading

    @property
    def split_name(self) -> str:
        return "test" if self.config.split == "test" else "validation"

    @cached_property
    def failures(self) -> dict[int, Status]:
        """The seeds that diverged or collapsed. They enter no mean."""
        return {seed: run.status for seed, run in self.runs.items() if run.status in FAILURES}

    @cached_property
    def records(self) -> Mapping[int, Record]:
        """For each seed that has a result or failed, the record that tells its provenance."""
        if not self._needs_runs:
            return self.measurements
        seeds = {*self.measurements, *self.failures} if self.measurement else self.runs
        return {seed: run for seed, run in self.runs.items() if seed in seeds}

    @property
    def finished_runs(self) -> dict[int, RunRecord]:
        return {seed: run for seed, run in self.runs.items() if seed not in self.failures}

    @property
    def has_results(self) -> bool:
        return len(self.records) > len(self.failures)

    @cached_property
    def errors(self) -> dict[int, float]:
        return {
            seed: (run.stochastic_error if self.is_stochastic else run.error) or 0.0
            for seed, run in self.finished_runs.items()
        }

    @property
    def retained_percents(self) -> dict[int, float]:
        """Of the coefficients, in the last epoch."""
        fractions = {seed: run.history[-1].retained for seed, run in self.finished_runs.items()}
        return {seed: 100 * each for seed, each in fractions.items() if each is not None}

    def get_values[Values: MeasurementValues](self, schema: type[Values]) -> dict[int, Values]:
        """The measured values by seed."""
        return {
            seed: record.values
            for seed, record in self.measurements.items()
            if seed not in self.failures and isinstance(record.values, schema)
        }

    @property
    def missing_seeds(self) -> list[int]:
        return [seed for seed in self.seeds if seed not in self.records]

    @property
    def is_unofficial(self) -> bool:
        return any(record.provenance.data.unofficial for record in self.records.values())

    @cached_property
    def mixed_origins(self) -> list[str]:
        """Which of data, code and precision differ among the seeds."""
        origins = {seed: record.provenance for seed, record in self.records.items()}
        values: dict[str, set[object]] = {
            "data": {origin.data.fingerprint for origin in origins.values()},
            "code": {seed in self.stale_seeds and each.code for seed, each in origins.items()},
            "precision": {origin.precision for origin in origins.values()},
        }
        return [kind for kind, distinct in values.items() if len(distinct) > 1]

    def list_failed_seeds(self, status: Status) -> list[int]:
        return [seed for seed, failure in self.failures.items() if failure == status]

    def list_remarks(self) -> list[str]:
        """What a reader must know about the group's mean."""
        counts = {status: len(self.list_failed_seeds(status)) for status in FAILURES}
        remarks = [f"{count} {status}" for status, count in counts.items() if count]
        if stale_count := sum(seed in self.records for seed in self.stale_seeds):
            remarks.append(f"{stale_count} from other code")
        remarks += [f"mixed {kind}" for kind in self.mixed_origins]
        remarks += [OTHER_SETTING] if self.replaces else []
        return [*remarks, "unofficial data"] if self.is_unofficial else remarks

    def format_value(self, values: Collection[float] | None = None, digits: int = 2) -> str:
        """The mean of the errors or of `values`, or else why there is none."""
        values = self.errors.values() if values is None else values
        if self.failures and not values:
            return " or ".join(sorted(set(self.failures.values())))
        return format_mean_std(values, digits)

    def create_csv_row(self) -> CsvRow:
        """The columns that describe the group."""
        config = self.config
        return {
            "profile": config.profile,
            "dataset": config.dataset.name,
            "unofficial_data": self.is_unofficial,
            "split": config.split,
            "model": config.model.name,
            "depth": config.model.arguments.get("depth"),
            "epochs": config.epochs,
            "max_grad_norm": config.max_grad_norm or "unclipped",
            "regularizer": config.regularizer.name,
            "tuning": self.tuning,
            **({"setting": OTHER_SETTING} if self.replaces else {}),
            "mixed": " ".join(self.mixed_origins),
            "diverged_seeds": _join(self.list_failed_seeds("diverged")),
            "collapsed_seeds": _join(self.list_failed_seeds("collapsed")),
            "other_code_seeds": _join(self.stale_seeds),
            "missing_seeds": _join(self.missing_seeds),
        }

    def create_mean_row(self, values: Mapping[int, float] | None = None) -> CsvRow:
        """`create_csv_row`, with the statistics of the errors or of `values` by seed."""
        values = self.errors if values is None else values
        return self.create_csv_row() | {
            "seeds": _join(values),
            "mean": statistics.fmean(values.values()) if values else None,
            "sd": statistics.stdev(values.values()) if len(values) > 1 else None,
        }


Groups = dict[GroupKey, RunGroup]


def list_models(groups: Groups) -> list[str]:
    return list(dict.fromkeys(key.model for key in groups))


def select_model(groups: Groups, model: str) -> Groups:
    return {key: group for key, group in groups.items() if key.model == model}


def select_started(groups: Groups) -> Groups:
    """The groups of the networks that have a record."""
    models = {key.model for key, group in groups.items() if group.records}
    return {key: group for key, group in groups.items() if key.model in models}


def load_groups(groups: Groups, store: ResultStore) -> Groups:
    """A network shows all of its fallbacks if most have records, and more than its own groups."""
    groups = {key: group.load_records(store) for key, group in groups.items()}
    for model in list_models(groups):
        fallbacks = {
            key: replace(group.fallback, replaces=group).load_records(store)
            for key, group in select_model(groups, model).items()
            if group.fallback
        }
        own_count = sum(bool(groups[key].records) for key in fallbacks)
        fallback_count = sum(bool(group.records) for group in fallbacks.values())
        if fallback_count > max(own_count, len(fallbacks) / 2):
            groups |= fallbacks
    return groups


def _join(seeds: Collection[int]) -> str:
    return " ".join(map(str, seeds))
