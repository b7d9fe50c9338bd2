"""A group of jobs in another process, or on another machine."""

import os
import time
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..config.options import RuntimeOptions
from ..config.schema import Tree
from ..storage.code_version import compute_run_version
from .allocator import retain_freed_memory
from .console import log_to_console
from .devices import DeadlineExceededError, acquire_device_slot
from .job import Job
from .loading import extend_import_path, reload_edited_modules
from .scheduler import JobResult, Scheduler

# submitit's parameters that take no cluster prefix.
COMMON_PARAMETERS = (
    "timeout_min", "cpus_per_task", "gpus_per_node", "tasks_per_node", "mem_gb", "nodes", "name",
    "stderr_to_stdout",
)  # fmt: skip


@dataclass(frozen=True)
class Worker:
    """Without a `slot_directory`, a scheduler has allocated its device, after a time in a queue."""

    jobs: list[Job]
    options: RuntimeOptions
    slot_directory: Path | None = None  # for the locks by which workers share this machine
    worker_count: int = 1
    visible_gpus: str | None = None  # the user's CUDA_VISIBLE_DEVICES

    def __call__(self) -> list[JobResult]:
        extend_import_path(self.options.import_paths)
        retain_freed_memory()
        versions = [compute_run_version(job.task.config) for job in self.jobs]
        if versions != [job.version for job in self.jobs]:
            reason = "the source was edited after the job was planned"
            return [JobResult(job, "failed", reason) for job in self.jobs]
        for version in versions:
            reload_edited_modules(version.sources)  # joblib reuses its processes
        try:
            with log_to_console(self.options.quiet), self._acquire_device() as options:
                return list(Scheduler(self.jobs, options).run_jobs())
        except DeadlineExceededError:
            return [JobResult(job, "stopped") for job in self.jobs]

    def checkpoint(self) -> Any:
        """submitit calls this to requeue a job that is preempted or times out."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self)

    def _acquire_device(self) -> AbstractContextManager[RuntimeOptions]:
        if self.slot_directory is None:
            return nullcontext(replace(self.options, start_time=time.time()))
        os.environ.pop("CUDA_VISIBLE_DEVICES", None)  # submitit's local executor empties it
        if self.visible_gpus is not None:
            os.environ["CUDA_VISIBLE_DEVICES"] = self.visible_gpus
        return acquire_device_slot(self.options, self.slot_directory, self.worker_count)


def create_executor(cluster: str, directory: Path, parameters: Tree) -> Any:
    """A submitit executor, from the parameters of Hydra's submitit launcher."""
    import submitit

    parameters = dict(parameters)
    retries = {f"{cluster}_max_num_timeout": parameters.pop("max_num_timeout", 0)}
    executor = submitit.AutoExecutor(directory / "%j", cluster, **retries)
    executor.update_parameters(
        **{k if k in COMMON_PARAMETERS else f"{cluster}_{k}": v for k, v in parameters.items()}
    )
    return executor


def collect_results(worker: Worker, submission: Any) -> list[JobResult]:
    """Wait for a submitit job."""
    try:
        results: list[JobResult] = submission.results()[0]
    except Exception as error:  # such as a job that was killed or cancelled
        return [JobResult(job, "failed", f"{type(error).__name__}: {error}") for job in worker.jobs]
    return results
