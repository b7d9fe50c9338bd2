"""Printing a plan, executing it, and reporting what is left."""

import logging
from collections.abc import Callable, Sequence

from tqdm import tqdm

from ..config.keys import list_varying_settings
from ..config.options import LauncherOptions, RuntimeOptions
from ..config.tasks import Task, deduplicate_tasks
from ..errors import JobsFailedError
from ..formatting import format_count, format_duration
from ..storage.store import ResultStore
from .launchers import Launcher
from .planner import Planner
from .scheduler import JobResult

logger = logging.getLogger(__name__)

LISTED_JOBS = 20  # the most that a plan lists, outside a dry run


class Runner:
    def __init__(
        self, options: RuntimeOptions, store: ResultStore, launcher: LauncherOptions
    ) -> None:
        self.options, self.store, self.launcher = options, store, Launcher(launcher)
        self.planner = Planner(options, store, self.launcher.resolve_job_device(options))
        self.attempted_keys: set[str] = set()
        self.failures: list[JobResult] = []
        self.stopped_count = 0

    def print_plan(self, title: str, tasks: Sequence[Task]) -> float:
        """Returns the estimated seconds."""
        total, missing = len(deduplicate_tasks(tasks)), self.planner.list_missing(tasks)
        counts = f"{total - len(missing):,} done, {len(missing):,} to do"
        logger.info("%s: %s, %s", title, format_count(total, "job"), counts)
        costs = [self.planner.estimate_seconds(task) for task in missing]
        listed = missing if self.options.dry_run else missing[:LISTED_JOBS]
        varying_keys = list_varying_settings([task.config for task in tasks])
        for task, cost in zip(listed, costs, strict=False):
            logger.info("  %9s  %s", format_duration(cost), task.format_label(varying_keys))
        if len(listed) < len(missing):
            logger.info("  and %s more", f"{len(missing) - len(listed):,}")
        if missing:
            duration = format_duration(sum(costs))
            logger.info("Estimated time: %s on this machine, one job at a time", duration)
        return sum(costs)

    def run_tasks(
        self, tasks: Sequence[Task], on_result: Callable[[], None] = lambda: None
    ) -> bool:
        """Execute the tasks that are missing and not yet attempted. False if there are none."""
        missing = [t for t in self.planner.list_missing(tasks) if t.key not in self.attempted_keys]
        if not missing or self.stopped_count:
            return False
        self.attempted_keys |= {task.key for task in missing}
        results = self.launcher.run_jobs(self.planner.create_jobs(missing), self.options)
        for result in tqdm(results, total=len(missing), unit="job", disable=not self.options.quiet):
            if result.status == "stopped":
                self.stopped_count += 1
                continue
            self.store.refresh()
            if result.status == "failed" and not self.planner.is_done(result.job.task):
                self.failures.append(result)
            on_result()
        return True

    def report_unfinished(self) -> None:
        """Raises JobsFailedError if a job failed."""
        if self.stopped_count:
            count = format_count(self.stopped_count, "job")
            logger.warning("the time limit stopped %s; the same command continues", count)
        if self.failures:
            lines = [f"\n  {failure.job.label}: {failure.detail}" for failure in self.failures]
            raise JobsFailedError(f"{format_count(len(lines), 'job')} failed{''.join(lines)}")
