"""Submitting workers as Slurm arrays, without submitting a queued job twice."""

import itertools
import logging
import subprocess
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from ..config.schema import Tree
from ..formatting import format_count
from ..storage.files import hold_lock, write_atomically
from .job import Job
from .scheduler import JobResult
from .worker import Worker, collect_results, create_executor

logger = logging.getLogger(__name__)

MAX_ARRAY_SIZE = 1000  # Slurm's default MaxArraySize is 1001
POLL_INTERVAL = 30  # seconds


def run_on_slurm(workers: list[Worker], directory: Path, parameters: Tree) -> Iterator[JobResult]:
    """A job that an earlier command submitted is awaited, if it is still in the queue."""
    id_directory = directory.parent / "slurm-ids"

    def get_id_path(job: Job) -> Path:
        return id_directory / f"{job.run_name}-{job.task.key}"

    with hold_lock(id_directory / "submit.lock", "waiting for another command to submit its jobs"):
        jobs = [job for worker in workers for job in worker.jobs]
        submitted = [(job, path.read_text()) for job in jobs if (path := get_id_path(job)).exists()]
        queued_ids = list_queued_ids() if submitted else set()
        queued = [(job, slurm_id) for job, slurm_id in submitted if slurm_id in queued_ids]
        queued_keys = {job.task.key for job, _ in queued}
        groups = ([j for j in worker.jobs if j.task.key not in queued_keys] for worker in workers)
        workers = [replace(workers[0], jobs=group) for group in groups if group]
        submissions = []
        for array in itertools.batched(workers, MAX_ARRAY_SIZE):
            try:
                handles = create_executor("slurm", directory, parameters).submit_array(array)
            except RuntimeError as error:  # sbatch is absent, or refuses the array
                yield from (JobResult(j, "failed", str(error)) for w in array for j in w.jobs)
                continue
            for worker, handle in zip(array, handles, strict=True):
                submissions.append((worker, handle))
                for job in worker.jobs:
                    write_atomically(get_id_path(job), handle.job_id.encode())
    if queued:
        logger.info("waiting for %s already in the queue", format_count(len(queued), "job"))
    for worker, handle in submissions:
        yield from collect_results(worker, handle)
    while queued and list_queued_ids() & {slurm_id for _, slurm_id in queued}:
        time.sleep(POLL_INTERVAL)
    for job, slurm_id in queued:  # the runner ignores the failure if the record exists
        yield JobResult(job, "failed", f"Slurm job {slurm_id} ended without a record")


def list_queued_ids() -> set[str]:
    command = ["squeue", "--me", "--noheader", "--array", "--format=%i"]
    return set(
        subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.split()
    )
