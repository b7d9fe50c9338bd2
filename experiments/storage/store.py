"""The records in a results directory."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

from ..config.keys import DATA_COPY, compute_group_key
from ..config.schema import RunConfig
from ..config.targets import iterate_strings, list_coded_components
from ..config.tasks import Measurement
from .code_version import CodeVersion, compute_measurement_version, compute_run_version
from .record_files import Record, read_record
from .records import GROUP_KEY_IN_NAME, MeasurementRecord, RunRecord


class ResultStore:
    """A file whose name holds its group key is parsed only when that group is requested.

    Unless `precision` is "auto", the selections hold only runs in that precision.
    """

    def __init__(self, directory: Path, precision: str = "auto") -> None:
        self.directory, self.precision = directory, precision
        # The planner sets these, so that a selection shows the records that it accepted.
        self.preferred_precision: str | None = None
        self.preferred_fingerprints: set[str] = set()
        self._records: dict[str, dict[str, Record]] = defaultdict(dict)  # by group key and path
        self._unread_paths: dict[str, list[str]] = defaultdict(list)
        self._mtimes: dict[str, int] = {}
        self._versions: dict[object, CodeVersion] = {}
        self.refresh()

    def refresh(self) -> None:
        """Index the files that were written since the last call."""
        for directory in filter(
            Path.is_dir, (self.directory / n for n in ("runs", "measurements"))
        ):
            for entry in os.scandir(directory):
                if entry.name.startswith(".") or not entry.name.endswith(".json"):
                    continue
                mtime = entry.stat().st_mtime_ns
                if self._mtimes.get(entry.path) != mtime:
                    self._mtimes[entry.path] = mtime
                    match = GROUP_KEY_IN_NAME.search(entry.name)
                    self._unread_paths[match[1] if match else ""].append(entry.path)
        self._read_group("")

    def get_run_version(self, config: RunConfig) -> CodeVersion:
        """The version of the code that would train `config` now."""
        key = tuple(
            iterate_strings([[c.target, c.arguments] for c in list_coded_components(config)])
        )
        if key not in self._versions:
            self._versions[key] = compute_run_version(config)
        return self._versions[key]

    @cached_property
    def measurement_version(self) -> CodeVersion:
        return compute_measurement_version()

    def is_current(self, record: Record) -> bool:
        """Whether today's code has the numerics of the code that wrote `record`."""
        if isinstance(record, RunRecord):
            return self.get_run_version(record.config).matches(record.provenance.code)
        return self.measurement_version.matches(record.provenance.code)

    def list_runs(self, config: RunConfig) -> list[RunRecord]:
        """Every run with these settings, for any seed, data copy, code or precision, by date."""
        records = self._read_group(compute_group_key(config))
        return [record for record in records if isinstance(record, RunRecord)]

    def list_measurements(
        self, config: RunConfig, measurement: Measurement
    ) -> list[MeasurementRecord[Any]]:
        """Likewise, every such measurement."""
        return [
            record
            for record in self._read_group(compute_group_key(config))
            if isinstance(record, MeasurementRecord)
            and (record.kind, record.options) == (measurement.kind, measurement.options)
        ]

    def select_runs(self, config: RunConfig) -> dict[int, RunRecord]:
        """The run to show for each seed."""
        runs = self.list_runs(config)
        return self._select(config, [run for run in runs if self._has_precision(run)])

    def select_measurements(
        self, config: RunConfig, measurement: Measurement
    ) -> dict[int, MeasurementRecord[Any]]:
        """The measurement to show for each seed: of the selected run, if it needs weights."""
        records = self.list_measurements(config, measurement)
        if not measurement.needs_weights:
            return self._select(config, [each for each in records if self._has_precision(each)])
        names = {run.name for run in self.select_runs(config).values()}
        return self._select(config, [record for record in records if record.run in names])

    def select_all_runs(self) -> list[dict[int, RunRecord]]:
        """The runs by seed, for each combination of settings, data and precision."""
        for key in sorted(self._unread_paths):
            self._read_group(key)
        groups: dict[object, list[RunRecord]] = defaultdict(list)
        for key in list(self._records):
            for run in self._read_group(key):
                if isinstance(run, RunRecord):
                    groups[key, run.provenance.data.fingerprint, run.provenance.precision] += [run]
        return [self._select(runs[0].config, runs) for runs in groups.values()]

    def _has_precision(self, record: Record) -> bool:
        return self.precision in ("auto", record.provenance.precision)

    def _select[R: Record](self, config: RunConfig, records: list[R]) -> dict[int, R]:
        """Prefer the requested data, current code, one precision for all seeds, and the newest."""
        if len({record.config.seed for record in records}) < len(records):
            precision_counts = Counter(record.provenance.precision for record in records)
            records = sorted(
                records,
                key=lambda record: (
                    record.provenance.data.fingerprint in self.preferred_fingerprints,
                    _get_data_copy(record.config) == _get_data_copy(config),
                    self.is_current(record),
                    record.provenance.precision == self.preferred_precision,
                    precision_counts[record.provenance.precision],
                ),
            )
        return dict(sorted({record.config.seed: record for record in records}.items()))

    def _read_group(self, key: str) -> Iterable[Record]:
        for path in sorted(self._unread_paths.pop(key, [])):
            if record := read_record(Path(path)):
                self._records[compute_group_key(record.config)][path] = record
        return sorted(self._records.get(key, {}).values(), key=lambda record: record.date)


def _get_data_copy(config: RunConfig) -> list[object]:
    return [config.dataset.arguments.get(name) for name in DATA_COPY]
