"""Sweeps on joblib, on submitit's local executor, and on a mock of Slurm."""

import os
import pickle
import re
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from helpers import (
    RESULTS,
    SMOKE,
    read_run_files,
    run_cli,
    run_cli_checked,
    start_cli,
    wait_for_cli,
)
from sd_repro.experiments.cli.composition import compose_runtime_options
from sd_repro.experiments.execution import devices, slurm

FRAGILE_MODULE = """
import os
from torch import nn
class Fragile(nn.Dropout):
    def forward(self, x):
        if self.p == 0.3:
            raise RuntimeError(f"planted fault, on GPUs {os.environ.get('CUDA_VISIBLE_DEVICES')}")
        return x
"""
FRAGILE_SWEEP = (*SMOKE, "-m", "regularizer=dropout", "regularizer._target_=fragile.Fragile")


def test_failing_job_stops_no_other():
    Path("fragile.py").write_text(FRAGILE_MODULE)
    result = run_cli("train", *FRAGILE_SWEEP, "regularizer.p=0.3,0.1", "concurrent_runs=2")
    assert result.status == 1 and "planted fault" in result.stderr and len(read_run_files()) == 1


@pytest.mark.parametrize("launcher", ["joblib", "local"])
def test_workers_get_their_threads_and_the_users_gpus(launcher):
    Path("fragile.py").write_text(FRAGILE_MODULE)
    overrides = "regularizer.p=0.1,0.3,0.2,0.4", f"launcher={launcher}", "workers=2", "threads=3"
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": "5,7"}
    process = start_cli("train", *FRAGILE_SWEEP, *overrides, "concurrent_runs=2", env=environment)
    assert re.search(r"1 job failed\n.*p=0.3.*on GPUs 5,7", wait_for_cli(process, status=1))
    provenances = [run["provenance"] for run in read_run_files()]
    assert [(each["threads"], each["concurrent_runs"]) for each in provenances] == [(3, 2)] * 3
    assert {path.name for path in Path().iterdir()} <= {"fragile.py", "results", "__pycache__"}


def test_workers_share_the_cores(monkeypatch, tmp_path):
    monkeypatch.setattr(devices, "count_cores", lambda: 12)
    with devices.acquire_device_slot(compose_runtime_options(*SMOKE), tmp_path, 4) as options:
        assert options.threads == 3


@pytest.fixture
def mock_slurm(tmp_path, monkeypatch):
    """sbatch keeps its script and prints an id. Each task runs at once, in this process."""
    scripts = {
        "sbatch": 'n=$(ls script* 2>/dev/null | wc -l); cp "$1" script$n; echo job 7$n',
        "squeue": "cat queue; : > queue",
        "srun": "exit 1",
        "sacct": "exit 0",
    }
    for name, script in scripts.items():
        Path(name).write_text(f"#!/bin/sh\n{script}\n")
        Path(name).chmod(0o755)
    Path("queue").touch()
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setattr("submitit.slurm.slurm.SlurmExecutor._throttle", lambda self: None)
    monkeypatch.setattr(slurm, "collect_results", lambda worker, handle: [])
    return (*SMOKE, "-m", "launcher=slurm", "hydra.launcher.partition=gpu")


def load_submitted_workers():
    paths = sorted(RESULTS.glob("launches/*/*/*_submitted.pkl"))
    return [pickle.loads(path.read_bytes()).function for path in paths]


def test_slurm_gets_several_arrays_whose_tasks_carry_their_own_jobs(mock_slurm, monkeypatch):
    monkeypatch.setattr(slurm, "MAX_ARRAY_SIZE", 3)
    run_cli_checked("train", *mock_slurm, "seed=0,1,2,3,4")
    first, second = (
        set(re.findall(r"#SBATCH (.*)", Path(f"script{n}").read_text())) for n in (0, 1)
    )
    assert {"--array=0-2%3", "--partition=gpu", "--time=1440", "--requeue"} <= first
    assert {
        "--array=0-1%2",
        "--gpus-per-node=1",
        "--cpus-per-task=4",
        "--signal=USR2@120",
    } <= second
    seeds = [[job.task.config.seed for job in worker.jobs] for worker in load_submitted_workers()]
    assert seeds == [[0], [1], [2], [3], [4]]


def test_slurm_job_on_a_gpu_is_a_group(mock_slurm):
    run_cli_checked("train", *mock_slurm, "device=auto", "seed=range(10)")
    workers = load_submitted_workers()
    assert [len(worker.jobs) for worker in workers] == [8, 2]
    assert workers[0].jobs[0].precision == "bfloat16"


def test_time_limit_excludes_the_time_in_the_queue(mock_slurm):
    run_cli_checked("train", *mock_slurm, "seed=0", "time_limit=1h")
    [worker] = load_submitted_workers()
    [result] = replace(worker, options=replace(worker.options, start_time=0))()
    assert result.status == "done" and len(read_run_files()) == 1


def test_rerun_submits_only_the_jobs_that_left_the_queue(mock_slurm):
    run_cli_checked("train", *mock_slurm, "seed=0,1,2")
    Path("queue").write_text("70_0\n70_2\n")
    stderr = run_cli("train", *mock_slurm, "seed=0,1,2").stderr
    assert "waiting for 2 jobs already in the queue" in stderr and "70_2 ended without" in stderr
    seeds = [worker.jobs[0].task.config.seed for worker in load_submitted_workers()]
    assert sorted(seeds) == [0, 1, 1, 2]


@pytest.fixture
def two_gpus(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(devices, "resolve_device", torch.device)
    monkeypatch.setattr(devices, "list_gpu_uuids", lambda: ["test-a", "test-b"])
    return compose_runtime_options("device=cuda")


def test_each_gpu_takes_jobs_per_gpu_jobs(two_gpus, tmp_path):
    options = replace(two_gpus, time_limit=0, jobs_per_gpu=2)
    with ExitStack() as stack:
        slots = (
            stack.enter_context(devices.acquire_device_slot(options, tmp_path, 4)) for _ in range(5)
        )
        assert [next(slots).device for _ in range(4)] == ["cuda:0", "cuda:1"] * 2
        with pytest.raises(devices.DeadlineExceededError):
            next(slots)


def test_jobs_of_uneven_length_keep_two_gpus_busy(two_gpus, tmp_path):
    started, short_jobs_done = threading.Event(), threading.Event()

    def run_job(is_long):
        with devices.acquire_device_slot(two_gpus, tmp_path, 2) as options:
            started.set()
            short_jobs_done.wait(30 if is_long else 0.01)
            return options.device

    with ThreadPoolExecutor(3) as pool:
        long_job = pool.submit(run_job, True)
        started.wait(30)
        other_devices = set(pool.map(run_job, [False] * 4))
        short_jobs_done.set()
    assert (long_job.result(), other_devices) == ("cuda:0", {"cuda:1"})


def test_results_merge_by_copying():
    for seed in (0, 1):
        run_cli_checked("train", *SMOKE, f"seed={seed}", f"results_dir=machine{seed}")
        shutil.copytree(f"machine{seed}", RESULTS, dirs_exist_ok=True)
    assert "2 done, 0 to do" in run_cli_checked("train", *SMOKE, "-m", "seed=0,1").stderr
