"""Finding the tasks that have no record yet, and checking them before any training starts."""

import logging
from collections import defaultdict
from collections.abc import Sequence

import torch

from ..config.cost import count_images, estimate_reference_seconds
from ..config.keys import (
    compute_group_key,
    compute_hash,
    compute_structure_key,
    list_varying_settings,
)
from ..config.options import RuntimeOptions
from ..config.schema import RunConfig
from ..config.serialization import serialize_component
from ..config.targets import BUILT_IN_PACKAGES, is_built_in, list_coded_components, list_targets
from ..config.tasks import Task, deduplicate_tasks
from ..config.trees import omit_keys
from ..data.cache import PreparedDataset, check_dataset, prepare_dataset
from ..errors import InputError
from ..storage.records import DataInfo, RunRecord, format_run_name
from ..storage.sources import collect_sources
from ..storage.store import ResultStore
from ..training.context import RunContext
from ..training.network import build_network, check_forward_pass, check_regularizer_arguments
from ..training.optimizers import build_optimizer
from ..training.schedules import build_schedule
from .defaults import resolve_mode, resolve_precision
from .devices import resolve_device
from .estimates import measure_speed
from .job import Job
from .loading import reload_edited_modules

logger = logging.getLogger(__name__)

LISTED_CLASSES = 12


class Planner:
    def __init__(self, options: RuntimeOptions, store: ResultStore, device: torch.device) -> None:
        """`device` is that of the jobs, which a cluster's login node may lack."""
        self.options, self.store, self.device = options, store, device
        self.precision = store.preferred_precision = resolve_precision(options, device)
        self._datasets: dict[str, PreparedDataset] = {}
        self._checked: set[str] = set()
        self._speeds: dict[str, float] = {}

    def prepare_dataset(self, config: RunConfig) -> PreparedDataset:
        if (key := _compute_dataset_key(config)) not in self._datasets:
            self._check_dataset(config)
            directories = self.options.data_dir, self.options.cache_dir
            dataset = prepare_dataset(config.dataset, config.split, *directories)
            for line in format_data_summary(dataset.info, config.split):
                logger.info("%s: %s", config.dataset.name, line)
            self.store.preferred_fingerprints.add(dataset.info.fingerprint)
            self._datasets[key] = dataset
        return self._datasets[key]

    def find_record(self, config: RunConfig) -> RunRecord | None:
        """The newest record with these settings, data and precision, and with current code."""
        runs = [run for run in self.store.list_runs(config) if run.config.seed == config.seed]
        runs = [run for run in runs if run.provenance.precision == self.precision]
        if not runs:
            return None
        fingerprint = self.prepare_dataset(config).info.fingerprint
        runs = [run for run in runs if run.provenance.data.fingerprint == fingerprint]
        current_runs = list(filter(self.store.is_current, runs))
        return next(reversed(current_runs or (runs if self.options.keep_stale else [])), None)

    def is_done(self, task: Task) -> bool:
        config = task.config
        run = self.find_record(config) if task.needs_training else None
        if task.needs_training and not run:
            return False
        if not task.measurement or (run and run.status == "diverged"):
            return True
        records = self.store.list_measurements(config, task.measurement)
        if not self.options.keep_stale:
            records = list(filter(self.store.is_current, records))
        if run or not records:
            return any(run and record.run == run.name for record in records)
        # A timing has no run record, so the name that its run would have identifies its code.
        version = self.store.get_run_version(config)
        fingerprint = self.prepare_dataset(config).info.fingerprint
        names = (
            format_run_name(config, fingerprint, version.name, self.precision),
            format_run_name(config, fingerprint, version.format1_digest or ""),
        )
        return any(r.run in names and r.provenance.precision == self.precision for r in records)

    def list_missing(self, tasks: Sequence[Task]) -> list[Task]:
        """Each task once and checked: the cheapest runs first, a seed at a time."""
        missing = [task for task in deduplicate_tasks(tasks) if not self.is_done(task)]
        for task in missing:
            self._check_dataset(task.config)
        for config in {compute_group_key(task.config): task.config for task in missing}.values():
            self._check_network(config)
        return sorted(missing, key=_get_priority)

    def create_jobs(self, tasks: Sequence[Task]) -> list[Job]:
        """The tasks with their data prepared."""
        tasks_by_network = defaultdict(list)
        for task in tasks:
            tasks_by_network[task.config.model.name].append(task)
        modes = {n: resolve_mode(self.options, self.device, t) for n, t in tasks_by_network.items()}
        varying_keys = list_varying_settings([task.config for task in tasks])
        return [
            Job(
                task=task,
                label=task.format_label(varying_keys),
                dataset=self.prepare_dataset(task.config),
                mode=modes[task.config.model.name],
                version=self.store.get_run_version(task.config),
                measurement_code=self.store.measurement_version.name,
                recorded_name=run.name if (run := self.find_record(task.config)) else None,
            )
            for task in tasks
        ]

    def estimate_seconds(self, task: Task) -> float:
        """On this machine, for a run alone. It includes retraining a run whose weights are gone."""
        config = task.config
        dataset = self._datasets.get(_compute_dataset_key(config))
        sizes = (dataset.info.train_size, dataset.info.eval_size) if dataset else None
        image_count = count_images(task, sizes)
        if task.measurement and task.needs_training and (run := self.find_record(config)):
            has_weights = (self.options.results_dir / "checkpoints" / f"{run.name}.pt").exists()
            image_count += 0 if has_weights else count_images(Task(config), sizes)
        key = compute_hash([serialize_component(config.model), config.dataset.meta.channels])
        if key not in self._speeds:
            device = resolve_device("cpu" if self.device.type == "cpu" else "auto")
            self._speeds[key] = measure_speed(
                config, device, resolve_mode(self.options, device, [])
            )
        return image_count * self._speeds[key]

    def _check_dataset(self, config: RunConfig) -> None:
        if (key := _compute_dataset_key(config)) not in self._checked:
            reload_edited_modules(collect_sources(list_targets(config.dataset), BUILT_IN_PACKAGES))
            check_dataset(config.dataset)
            self._checked.add(key)

    def _check_network(self, config: RunConfig) -> None:
        """Build the network and run it once, which finds a bad argument, depth or site."""
        if (key := compute_structure_key(config)) in self._checked:
            check_regularizer_arguments(config)
            return
        self._checked.add(key)
        sources, channels = self.store.get_run_version(config).sources, config.dataset.meta.channels
        reload_edited_modules(sources)
        is_ours = all(map(is_built_in, list_coded_components(config)))
        with RunContext(torch.device("cpu")).activate():
            try:
                model = build_network(config, channels, 10)
                build_optimizer(config, list(model.parameters()))
                build_schedule(config, steps_per_epoch=1)
                if is_ours:
                    check_forward_pass(config, model, channels)
            except InputError:
                raise
            except Exception:  # a fault in a user's code fails its own job, and no other
                if is_ours:
                    raise
        reload_edited_modules(sources)  # registers the modules that building imported


def format_data_summary(info: DataInfo, split: str) -> list[str]:
    classes = ", ".join(info.classes[:LISTED_CLASSES])
    classes += ", ..." if len(info.classes) > LISTED_CLASSES else ""
    counts = f"{info.train_size:,} training and {info.eval_size:,} {split} images"
    summary = f"{counts} of shape {info.image_shape}, in {len(info.classes):,} classes: {classes}"
    warnings = [f"unofficial data ({info.unofficial})"] if info.unofficial else []
    return [summary, *info.notes, *warnings]


def _get_priority(task: Task) -> tuple[float, bool, int]:
    cost = estimate_reference_seconds(Task(task.config))
    return cost, bool(task.measurement), task.config.seed


def _compute_dataset_key(config: RunConfig) -> str:
    arguments = omit_keys(config.dataset.arguments, "fingerprint")
    return compute_hash([config.dataset.name, config.dataset.target, arguments, config.split])
