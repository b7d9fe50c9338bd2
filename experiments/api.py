"""Training runs and reproducing studies: what the commands and the notebook functions call.

Rendering needs no torch, so the execution package is imported only where something trains.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

from .config.keys import list_varying_settings
from .config.options import LauncherOptions, RuntimeOptions, StudyOptions
from .config.schema import RunConfig
from .config.tasks import Task, deduplicate_tasks
from .errors import InputError
from .storage.records import RunRecord, format_result
from .storage.store import ResultStore

if TYPE_CHECKING:
    from .execution.runner import Runner
    from .report.display import DisplayedOutput
    from .report.writing import WrittenStudy


@dataclass
class Workspace:
    """A results directory, and the means to fill it."""

    options: RuntimeOptions
    launcher: LauncherOptions = field(default_factory=LauncherOptions)

    @cached_property
    def store(self) -> ResultStore:
        return ResultStore(self.options.results_dir, self.options.precision)

    @cached_property
    def runner(self) -> "Runner":
        from .execution.runner import Runner

        return Runner(self.options, self.store, self.launcher)

    def identify_data(self, config: RunConfig) -> tuple[str, int]:
        info = self.runner.planner.prepare_dataset(config).info
        return info.fingerprint, info.train_size

    def bind_study(self, study: StudyOptions) -> StudyOptions:
        return replace(study, builder=replace(study.builder, identify_data=self.identify_data))


def train_runs(
    workspace: Workspace, configs: Sequence[RunConfig], print_plan: bool = False
) -> list[RunRecord | None]:
    """Train the runs that have no record. A run that was stopped or that failed gives None."""
    runner, dry_run = workspace.runner, workspace.options.dry_run
    tasks = list(map(Task, configs))
    if print_plan or dry_run:
        runner.print_plan("Sweep" if len(tasks) > 1 else "Run", tasks)
    if not dry_run:
        runner.run_tasks(tasks)
    return [runner.planner.find_record(task.config) for task in tasks]


def format_run_results(workspace: Workspace, configs: Sequence[RunConfig]) -> list[str]:
    """One line for each distinct run that has a record."""
    tasks = deduplicate_tasks(map(Task, configs))
    varying_keys, lines = list_varying_settings([task.config for task in tasks]), []
    for task in tasks:
        if record := workspace.runner.planner.find_record(task.config):
            note = "" if task.key in workspace.runner.attempted_keys else " (already recorded)"
            lines.append(f"{task.format_label(varying_keys)}: {format_result(record)}{note}")
            if len(tasks) == 1:
                lines.append(f"Record: {workspace.store.directory / 'runs' / record.name}.json")
    return lines


def list_study_tasks(workspace: Workspace, study: StudyOptions) -> list[Task]:
    """Every task of a study, with placeholders for those that wait for a tuning choice."""
    from .studies.catalogue import plan_study

    plan = plan_study(workspace.bind_study(study), workspace.store)
    return [*plan.tasks, *plan.deferred]


def reproduce_study(workspace: Workspace, study: StudyOptions) -> "WrittenStudy":
    """Train what the study is missing, and write its outputs, during the training too."""
    from .report.writing import write_study
    from .studies.catalogue import plan_study

    study, store = workspace.bind_study(study), workspace.store
    write_throttled = _throttle(lambda: write_study(study, store))
    try:  # a round of tuning decides the tasks of the next
        while study.train and workspace.runner.run_tasks(
            plan_study(study, store).tasks, write_throttled
        ):
            pass
    except KeyboardInterrupt:
        write_study(study, store)
        raise
    return write_study(study, store)


def show_study(workspace: Workspace, study: StudyOptions) -> "DisplayedOutput":
    from .report.display import DisplayedOutput
    from .report.writing import render_study

    outputs = render_study(workspace.bind_study(study), workspace.store)
    if study.name not in outputs:
        raise InputError(f"show takes a single study, such as table2, got {study.name!r}")
    return DisplayedOutput(study.name, outputs[study.name])


def _throttle(work: Callable[[], object]) -> Callable[[], None]:
    """A function that calls `work`, unless that would take more than 1% of the time."""
    next_time = 0.0

    def call() -> None:
        nonlocal next_time
        if (start_time := time.time()) >= next_time:
            work()
            next_time = time.time() + 100 * (time.time() - start_time)

    return call
