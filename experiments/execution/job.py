"""Executing one task: train or resume its run, measure it, and write its record."""

import logging
import time
from collections.abc import Generator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

import torch

from ..config.keys import compute_hash
from ..config.options import RuntimeOptions
from ..config.serialization import serialize_config
from ..config.tasks import Measurement, Task
from ..data.cache import PreparedDataset
from ..measurements.overhead import measure_overhead
from ..measurements.sampling import measure_sampling
from ..measurements.spectrum import measure_spectrum
from ..storage.checkpoints import check_extra_state, load_checkpoint, save_checkpoint
from ..storage.code_version import CodeVersion
from ..storage.files import try_lock
from ..storage.provenance import get_commit, get_device_name, get_versions
from ..storage.record_files import read_record, write_record
from ..storage.records import (
    MeasurementRecord,
    MeasurementValues,
    Provenance,
    RunRecord,
    format_result,
    format_run_name,
)
from ..training.context import Coroutine, wait_for_device
from ..training.evaluation import compute_stochastic_error
from ..training.network import get_regularizer_types
from ..training.trainer import ExecutionMode, Trainer, TrainerState, TrainingData
from ..training.verification import ModeSelector
from .devices import DeadlineExceededError
from .progress import ProgressReporter
from .steps import ResumableSteps
from .tracking import WandbTracker

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    task: Task
    label: str
    dataset: PreparedDataset
    mode: ExecutionMode  # the fastest to try
    version: CodeVersion
    measurement_code: str
    recorded_name: str | None  # of a finished run whose weights a measurement may use

    @property
    def precision(self) -> str:
        return "bfloat16" if self.mode.bfloat16 else "float32"

    @property
    def run_name(self) -> str:
        identity = self.dataset.info.fingerprint, self.version.name, self.precision
        return format_run_name(self.task.config, *identity)


@dataclass
class DeviceResources:
    """What the jobs of one process share."""

    device: torch.device
    mode_selector: ModeSelector = field(default_factory=ModeSelector)
    datasets: dict[Path, TrainingData] = field(default_factory=dict)

    def load_data(self, dataset: PreparedDataset) -> TrainingData:
        if dataset.directory not in self.datasets:
            splits = dataset.load(self.device)
            self.datasets[dataset.directory] = TrainingData(*splits, len(dataset.info.classes))
            torch.get_device_module(self.device).synchronize()  # other streams read it
        return self.datasets[dataset.directory]


class JobExecutor:
    def __init__(
        self,
        job: Job,
        options: RuntimeOptions,
        resources: DeviceResources,
        group_size: int,
        log_prefix: str,
    ) -> None:
        self.job, self.options, self.resources = job, options, resources
        self.config, self.group_size, self.log_prefix = job.task.config, group_size, log_prefix
        self.name = job.run_name
        if job.recorded_name and self._get_checkpoint_path(job.recorded_name).exists():
            self.name = job.recorded_name
        self.record_path = options.results_dir / "runs" / f"{self.name}.json"

    def execute(self) -> Generator[bool, None, str]:
        """A Coroutine that returns the result as text. It holds the run's lock."""
        path = self.options.results_dir / "locks" / f"{self.name}.lock"
        if not (lock := try_lock(path)):
            logger.info("%s waiting for another job that holds this run", self.log_prefix)
        while not lock:
            if self.options.is_past_deadline():
                raise DeadlineExceededError
            yield False
            lock = try_lock(path)
        try:
            return (yield from self._execute_locked())
        finally:
            lock.release()

    def _execute_locked(self) -> Generator[bool, None, str]:
        measurement, data = self.job.task.measurement, self.resources.load_data(self.job.dataset)
        if measurement and not measurement.needs_weights:
            return self._measure(measurement, Trainer(self.config, data, ExecutionMode()))
        record = read_record(self.record_path)
        if isinstance(record, RunRecord) and (not measurement or record.status == "diverged"):
            return format_result(record)
        state, mode = self._load_state(), ExecutionMode(self.job.mode.bfloat16)
        if not state or len(state["history"]) < self.config.epochs:
            mode = self.resources.mode_selector.select_mode(self.config, data, self.job.mode)
        trainer = Trainer(self.config, data, mode)
        if state:
            trainer.load_state_dict(state)
        if not (trainer.has_ended and isinstance(record, RunRecord)):
            with WandbTracker(self.options, self.name, self.config) as tracker:
                yield from self._train(trainer, tracker)
                record = self._write_run_record(trainer)
                tracker.log_summary(record)
        if measurement and not trainer.has_diverged:
            return self._measure(measurement, trainer)
        return format_result(record)

    def _get_checkpoint_path(self, name: str) -> Path:
        return self.options.results_dir / "checkpoints" / f"{name}.pt"

    def _load_state(self) -> TrainerState | None:
        checkpoint = load_checkpoint(self._get_checkpoint_path(self.name))
        if not checkpoint and (digest := self.job.version.format1_digest):
            # Release 0.3.0 named a run after its code's digest, and without its precision.
            name = format_run_name(self.config, self.job.dataset.info.fingerprint, digest)
            checkpoint = load_checkpoint(self._get_checkpoint_path(name))
            if checkpoint and checkpoint["precisions"] != [self.job.precision]:
                return None
        return checkpoint["trainer"] if checkpoint else None

    def _train(self, trainer: Trainer, tracker: WandbTracker) -> Coroutine:
        tracker.log_history(trainer.history)
        check_extra_state(trainer.model.state_dict())
        save_time = time.time()
        with ProgressReporter(trainer, self.log_prefix) as progress:
            while not trainer.has_ended:
                yield from trainer.advance()
                progress.report_step()
                is_late = self.options.is_past_deadline() and not trainer.has_ended
                is_due = time.time() >= save_time + self.options.checkpoint_interval
                if is_late or is_due or trainer.has_ended:
                    yield from wait_for_device(trainer.device)
                    self._save_checkpoint(trainer)
                    save_time = time.time()
                    tracker.log_history(trainer.history)
                    progress.report_epoch()
                if is_late:
                    raise DeadlineExceededError

    def _save_checkpoint(self, trainer: Trainer) -> None:
        state = trainer.state_dict()
        check_extra_state(state["model"])
        config, precisions = serialize_config(self.config), [self.job.precision]
        checkpoint: dict[str, object] = {
            "config": config,
            "precisions": precisions,
            "trainer": state,
        }
        if trainer.has_ended:  # load_model then needs nothing else
            checkpoint["data"] = self.job.dataset.export_state()
        save_checkpoint(self._get_checkpoint_path(self.name), checkpoint)

    def _create_provenance(self, code: str, mode: ExecutionMode) -> Provenance:
        return Provenance(
            data=self.job.dataset.info,
            code=code,
            commit=get_commit(),
            versions=get_versions(),
            device=get_device_name(self.resources.device),
            threads=torch.get_num_threads(),
            precision=self.job.precision,
            compiled=mode.compiled,
            cuda_graphs=mode.cuda_graphs,
            jobs_per_gpu=self.options.jobs_per_gpu if self.resources.device.type == "cuda" else 1,
            concurrent_runs=self.group_size,
        )

    def _write_run_record(self, trainer: Trainer) -> RunRecord:
        stochastic_error = None
        if not trainer.has_diverged:
            split, types = trainer.data.eval_split, get_regularizer_types(self.config)
            stochastic_error = compute_stochastic_error(trainer.model, split, types)
        record = RunRecord(
            name=self.name,
            config=self.config,
            stochastic_error=stochastic_error,
            provenance=self._create_provenance(self.job.version.name, trainer.mode),
            history=tuple(trainer.history),
            date=datetime.now(UTC),
        )
        write_record(self.record_path, record)
        return record

    def _measure(self, measurement: Measurement, trainer: Trainer) -> str:
        config, code, size = self.config, self.job.measurement_code, measurement.size
        name = f"{measurement.kind}-{self.name}-{compute_hash([measurement.options, code])[:8]}"
        steps = ResumableSteps(self._get_checkpoint_path(name), config.seed, self.options)
        model, split = trainer.model, trainer.data.eval_split
        values: MeasurementValues
        match measurement.kind:
            case "sampling":
                types = get_regularizer_types(config)
                values = measure_sampling(model, split, size, types, steps.run_step)
            case "spectrum":
                values = measure_spectrum(model, split, size, config)
            case "overhead":
                values = measure_overhead(config, trainer.data, size, self.job.mode.bfloat16)
        record = MeasurementRecord(
            kind=measurement.kind,
            options=measurement.options,
            run=self.name,
            config=config,
            provenance=self._create_provenance(code, ExecutionMode()),
            values=values,
            date=datetime.now(UTC),
        )
        write_record(self.options.results_dir / "measurements" / f"{name}.json", record)
        steps.path.unlink(missing_ok=True)
        return "measured"
