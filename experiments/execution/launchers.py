"""Running jobs in this process, or in groups on the workers of joblib or submitit."""

import logging
import math
import os
import time
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from ..config.options import LauncherOptions, RuntimeOptions
from ..config.trees import omit_keys
from ..formatting import format_count
from .defaults import resolve_group_size
from .devices import count_default_workers, resolve_device
from .job import Job
from .scheduler import JobResult, Scheduler
from .slurm import run_on_slurm
from .worker import Worker, collect_results, create_executor

logger = logging.getLogger(__name__)


class Launcher:
    def __init__(self, options: LauncherOptions) -> None:
        self.backend, self.parameters = options.backend, options.parameters

    def resolve_job_device(self, options: RuntimeOptions) -> torch.device:
        """A Slurm job has the GPU that it requests, which the login node may lack."""
        if self.backend != "slurm":
            return resolve_device(options.device)
        has_gpu = any(map(self.parameters.get, ("gpus_per_node", "gpus_per_task", "gres")))
        return torch.device("cuda" if has_gpu and options.device != "cpu" else "cpu")

    def run_jobs(self, jobs: Sequence[Job], options: RuntimeOptions) -> Iterator[JobResult]:
        if self.backend == "none":
            return Scheduler(jobs, replace(options, jobs_per_gpu=1)).run_jobs()
        logger.info("launching %s with %s", format_count(len(jobs), "job"), self.backend)
        name = f"{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:6]}"
        directory = options.results_dir / "launches" / name
        device = self.resolve_job_device(options)
        if self.backend == "slurm":
            options = replace(options, jobs_per_gpu=1)
            groups = split_into_groups(jobs, options, device, len(jobs))
            workers = [Worker(group, options) for group in groups]
            return run_on_slurm(workers, directory, self.parameters)
        worker_count = options.workers or max(0, self.parameters.get("n_jobs", 0))
        worker_count = worker_count or count_default_workers(device, options.jobs_per_gpu)
        groups = split_into_groups(jobs, options, device, math.ceil(len(jobs) / worker_count))
        slots = directory, worker_count, os.environ.get("CUDA_VISIBLE_DEVICES")
        workers = [Worker(group, options, *slots) for group in groups]
        if self.backend == "joblib":
            return self._run_with_joblib(workers, min(worker_count, len(workers)))
        return self._run_with_submitit(workers, directory)

    def _run_with_joblib(self, workers: list[Worker], worker_count: int) -> Iterator[JobResult]:
        import joblib

        parameters: dict[str, Any] = omit_keys(self.parameters, "n_jobs", "batch_size")
        parallel = joblib.Parallel(
            worker_count, return_as="generator_unordered", batch_size=1, **parameters
        )
        unfinished = {job.task.key: job for worker in workers for job in worker.jobs}
        try:
            for results in parallel(joblib.delayed(worker)() for worker in workers):
                for result in results:
                    del unfinished[result.job.task.key]
                    yield result
        except Exception as error:  # such as a worker that the system killed
            reason = f"{type(error).__name__}: {error}"
            yield from (JobResult(job, "failed", reason) for job in unfinished.values())

    def _run_with_submitit(self, workers: list[Worker], directory: Path) -> Iterator[JobResult]:
        executor = create_executor("local", directory, self.parameters)
        submissions = [executor.submit(worker) for worker in workers]
        for worker, submission in zip(workers, submissions, strict=True):
            yield from collect_results(worker, submission)


def split_into_groups(
    jobs: Sequence[Job], options: RuntimeOptions, device: torch.device, max_size: int
) -> list[list[Job]]:
    """Consecutive jobs that may run at once on one device."""
    groups: list[list[Job]] = []
    previous_size = 0
    for job in jobs:
        size = min(resolve_group_size(options, device, job.task), max_size)
        if size != previous_size or len(groups[-1]) == size:
            groups.append([])
        groups[-1].append(job)
        previous_size = size
    return groups
