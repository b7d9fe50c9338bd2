"""Running a group of jobs at once in this process, by interleaving their steps."""

import logging
import time
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

import torch

from ..config.options import RuntimeOptions
from ..errors import InputError
from ..training.context import RunContext
from .defaults import resolve_group_size
from .devices import DeadlineExceededError, resolve_device
from .job import DeviceResources, Job, JobExecutor

logger = logging.getLogger(__name__)

POLL_INTERVAL = {"cuda": 1e-4, "other": 0.05}  # seconds, when every job is waiting


@dataclass(frozen=True)
class JobResult:
    job: Job
    status: Literal["done", "stopped", "failed"]
    detail: str = ""

    def __str__(self) -> str:
        return self.detail if self.status == "done" else f"{self.status} {self.detail}".strip()


@dataclass
class _ActiveJob:
    index: int
    context: RunContext
    coroutine: Generator[bool, None, str]
    group_size: int

    def close(self) -> None:
        with self.context.activate():
            self.coroutine.close()


class Scheduler:
    """A job that ends makes room for the next. One that fails stops no other."""

    def __init__(self, jobs: Sequence[Job], options: RuntimeOptions) -> None:
        self.jobs, self.options = jobs, options
        self.device = resolve_device(options.device)
        self.resources = DeviceResources(self.device)
        self.pending = deque(range(len(jobs)))
        self.active: list[_ActiveJob] = []
        self.max_group_size = len(jobs)  # running out of memory lowers it

    def run_jobs(self) -> Iterator[JobResult]:
        """Yield each job's result as it ends."""
        with _configure_torch(self.device, self.options.threads):
            try:
                while self.pending or self.active:
                    while self.pending and self.options.is_past_deadline():
                        yield JobResult(self.jobs[self.pending.popleft()], "stopped")
                    self._start_jobs()
                    yield from self._advance_jobs()
            finally:
                for active in self.active:
                    active.close()

    def _start_jobs(self) -> None:
        while self.pending:
            job = self.jobs[index := self.pending[0]]
            size = min(resolve_group_size(self.options, self.device, job.task), self.max_group_size)
            if len(self.active) >= min([size, *(active.group_size for active in self.active)]):
                return
            self.pending.popleft()
            logger.info("%s %s", self._format_prefix(index), job.label)
            executor = JobExecutor(
                job, self.options, self.resources, size, self._format_prefix(index)
            )
            self.active.append(_ActiveJob(index, RunContext(self.device), executor.execute(), size))

    def _advance_jobs(self) -> Iterator[JobResult]:
        is_waiting = bool(self.active)
        for active in list(self.active):
            try:
                with active.context.activate():
                    is_waiting &= not next(active.coroutine)
                continue
            except Exception as error:
                result = self._create_result(active, error)
            is_waiting = False
            self.active.remove(active)
            if self.device.type == "cuda":
                torch.cuda.empty_cache()  # no other stream can reuse the job's blocks
            if result:
                logger.info("%s %s", self._format_prefix(active.index), result)
                yield result
        if is_waiting:
            time.sleep(POLL_INTERVAL.get(self.device.type, POLL_INTERVAL["other"]))

    def _create_result(self, active: _ActiveJob, error: Exception) -> JobResult | None:
        """The result of a job whose coroutine raised `error`. None if the job is queued again."""
        job = self.jobs[active.index]
        match error:
            case StopIteration():
                return JobResult(job, "done", error.value)
            case DeadlineExceededError():
                return JobResult(job, "stopped")
            case torch.OutOfMemoryError() if len(self.active) > 1:
                self.max_group_size = len(self.active) - 1
                logger.warning("out of memory: the group is now %d runs", self.max_group_size)
                self.pending.appendleft(active.index)
                return None
            case InputError() | OSError():
                return JobResult(job, "failed", str(error))
        logger.error("%s raised an exception", job.label, exc_info=error)
        return JobResult(job, "failed", f"{type(error).__name__}: {error}")

    def _format_prefix(self, index: int) -> str:
        return f"[{index + 1}/{len(self.jobs)}]"


@contextmanager
def _configure_torch(device: torch.device, threads: int | None) -> Iterator[None]:
    previous_threads = torch.get_num_threads()
    torch.set_num_threads(threads or previous_threads)
    if device.type == "cuda":
        torch.cuda.set_device(device.index or 0)
        torch.backends.cudnn.benchmark = True
    try:
        yield
    finally:
        torch.set_num_threads(previous_threads)
