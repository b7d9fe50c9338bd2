"""Timing candidates in turns, so that a busy moment on the machine slows them all alike."""

import multiprocessing
import statistics
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from multiprocessing.connection import Connection

import torch
from tabulate import tabulate

from sd_repro.experiments.storage.provenance import get_device_name

Workload = Callable[[], object]


def time_workload(workload: Workload, repeat_count: int = 1) -> float:
    start_time = time.perf_counter()
    for _ in range(repeat_count):
        workload()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return (time.perf_counter() - start_time) / repeat_count


def benchmark_interleaved(candidates: Mapping[str, Workload], rounds: int = 7) -> dict[str, float]:
    """Each candidate's median seconds. A first round warms up, and a short workload is repeated."""
    repeat_counts = dict.fromkeys(candidates, 1)
    for name, workload in candidates.items():
        if time_workload(workload) < 1:
            repeat_counts[name] = max(1, int(0.03 / time_workload(workload)))
    durations = [
        {name: time_workload(each, repeat_counts[name]) for name, each in candidates.items()}
        for _ in range(rounds)
    ]
    return {name: statistics.median(each[name] for each in durations) for name in candidates}


def print_machine(device: torch.device) -> None:
    threads = torch.get_num_threads()
    print(f"# {get_device_name(device)}, {threads} threads, torch {torch.__version__}", flush=True)


def print_table(title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    print(f"\n## {title}\n\n{tabulate(rows, header, 'pipe', floatfmt='.2f')}", flush=True)


def _serve_workload(create_workload: Callable[[], Workload], pipe: Connection) -> None:
    workload = create_workload()
    time_workload(workload)  # the candidates compile and warm up in parallel
    pipe.send("ready")
    while pipe.recv():
        time_workload(workload)
        pipe.send("done")


@contextmanager
def isolate_in_processes(
    factories: Mapping[str, Callable[[], Workload]], timeout: float = 600
) -> Iterator[dict[str, Workload]]:
    """Create each workload in a process of its own, and yield functions that run it there.

    A workload that fails, or that is not ready after `timeout` seconds, is left out.
    """
    context, deadline = multiprocessing.get_context("spawn"), time.time() + timeout
    pipes, processes = {}, {}
    for name, factory in factories.items():
        pipes[name], child_pipe = context.Pipe()
        processes[name] = context.Process(target=_serve_workload, args=(factory, child_pipe))
        processes[name].start()
        child_pipe.close()

    def run_remotely(pipe: Connection) -> object:
        pipe.send(True)
        return pipe.recv()

    workloads: dict[str, Workload] = {}
    try:
        for name, pipe in pipes.items():
            with suppress(EOFError):  # the process has printed its error
                if pipe.poll(max(0, deadline - time.time())) and pipe.recv():
                    workloads[name] = partial(run_remotely, pipe)
                    continue
            processes[name].kill()
            print(f"left out, since it failed or timed out: {name}", flush=True)
        yield workloads
    finally:
        for name in workloads:
            with suppress(BrokenPipeError):  # the system killed the process
                pipes[name].send(False)
        for process in processes.values():
            process.join()
