"""No finished work is lost or repeated, and a run's result depends on no other run."""

import errno
import json
import os
import random
import signal
import time
from pathlib import Path
from unittest import mock

import pytest
import torch

from helpers import (
    RESULTS,
    SMOKE,
    expire_after,
    read_run_files,
    run_cli,
    run_cli_checked,
    start_cli,
    wait_for_cli,
)
from scripts.endurance import read_final_states
from sd_repro.experiments.training.trainer import Trainer

LONG_RUN = (
    *SMOKE, "epochs=50", "batch_size=8", "lr=0.003", "augment.flip=true", "threads=1",
    "checkpoint_interval=0",
)  # fmt: skip
STATEFUL_MODULE = """
import fractions, numpy, torch
class Stateful(torch.nn.Dropout):
    calls = numpy.float32(0)
    def forward(self, x):
        self.calls += self.training
        return x * float(1 + self.calls / 10)
    def get_extra_state(self):
        return {"calls": self.calls}
    def set_extra_state(self, state):
        self.calls = state["calls"]
class Unloadable(Stateful):
    def get_extra_state(self):
        return fractions.Fraction(1, 3)
"""


def wait_for_epoch(process):
    line = next(line for line in process.stdout if " epoch " in line)
    return int(line.rpartition("epoch ")[2].split("/")[0])


def test_resume_after_signal_is_bit_identical():
    run_cli_checked("train", *LONG_RUN, "results_dir=uninterrupted", "checkpoint_interval=5")
    delays, epochs = random.Random(0), []
    for number in (signal.SIGKILL, signal.SIGTERM, signal.SIGINT):
        process = start_cli(
            "train", *LONG_RUN, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
        )
        epochs.append(wait_for_epoch(process))
        time.sleep(delays.uniform(0, 0.05))
        process.send_signal(number)
        output = wait_for_cli(process, -number if number == signal.SIGKILL else 128 + number)
        assert "Traceback" not in output
    assert epochs == sorted(set(epochs)) and not read_run_files()
    assert "resuming" in run_cli_checked("train", *LONG_RUN).stderr
    assert read_final_states(RESULTS) == read_final_states("uninterrupted")


@pytest.mark.parametrize("override", ["model=resnet", "regularizer=dropconnect"])
def test_time_limit_stops_within_an_epoch_and_resumes(override):
    overrides = (*SMOKE, "batch_size=8", override)
    run_cli_checked("train", *overrides, "results_dir=uninterrupted")
    with expire_after(5):
        assert "time limit" in run_cli_checked("train", *overrides).stderr
    assert not read_run_files()
    assert "resuming after 1.67 epochs" in run_cli_checked("train", *overrides).stderr
    assert read_final_states(RESULTS) == read_final_states("uninterrupted")


def test_run_is_bit_identical_alone_in_a_group_and_resumed_into_another():
    sweep = (*SMOKE, "-m", "batch_size=8", "regularizer=dropout,spectral", "seed=0,1", "epochs=3")
    run_cli_checked("train", *sweep, "results_dir=alone")
    run_cli_checked("train", *sweep, "results_dir=grouped", "concurrent_runs=4")
    with expire_after(10):
        run_cli_checked("train", *sweep, "concurrent_runs=3")
    assert run_cli_checked("train", *sweep, "concurrent_runs=2").stderr.count("resuming") == 3
    assert read_final_states("alone") == read_final_states("grouped") == read_final_states(RESULTS)
    assert {run["provenance"]["concurrent_runs"] for run in read_run_files("grouped")} == {4}


def test_out_of_memory_makes_the_group_smaller():
    sweep = (*SMOKE, "-m", "seed=0,1,2", "concurrent_runs=3")
    run_cli_checked("train", *sweep, "results_dir=expected")
    train_step, failures = Trainer.train_step, [torch.OutOfMemoryError()]

    def fail_once(trainer, *batch):
        if trainer.config.seed == 2 and failures:
            raise failures.pop()
        train_step(trainer, *batch)

    with mock.patch.object(Trainer, "train_step", fail_once):
        assert "the group is now 2 runs" in run_cli_checked("train", *sweep).stderr
    assert read_final_states(RESULTS) == read_final_states("expected")


def test_extra_state_with_a_numpy_scalar_resumes():
    Path("stateful.py").write_text(STATEFUL_MODULE)
    overrides = (
        *SMOKE,
        "regularizer=dropout",
        "regularizer._target_=stateful.Stateful",
        "epochs=4",
    )
    run_cli_checked("train", *overrides, "results_dir=uninterrupted")
    with expire_after(2):
        run_cli_checked("train", *overrides)
    assert "resuming after 2.00 epochs" in run_cli_checked("train", *overrides).stderr
    [actual], [expected] = read_run_files(), read_run_files("uninterrupted")
    assert actual["history"][-1]["train_loss"] == expected["history"][-1]["train_loss"]
    result = run_cli("train", *overrides, "regularizer._target_=stateful.Unloadable")
    assert result.status == 1 and "pool3._extra_state = Fraction(1, 3)" in result.stderr


def test_measurement_stops_at_the_deadline_and_resumes():
    def read_values(directory):
        [path] = Path(directory).glob("measurements/*")
        return json.loads(path.read_text())["values"]

    overrides = (*SMOKE, "study=figure4", "model=lenet", "seeds=0", "choices=none")
    run_cli_checked("reproduce", *overrides, "results_dir=uninterrupted")
    run_cli_checked("train", *SMOKE, "dataset=cifar10")
    with expire_after(1):
        assert "time limit" in run_cli_checked("reproduce", *overrides).stderr
    assert len(list(RESULTS.glob("checkpoints/sampling*"))) == 1
    run_cli_checked("reproduce", *overrides)
    assert read_values(RESULTS) == read_values("uninterrupted")
    assert not list(RESULTS.glob("checkpoints/sampling*"))


def test_study_stops_at_its_time_limit():
    result = run_cli_checked("reproduce", *SMOKE, "models=lenet", "epochs=100000", "time_limit=2")
    assert "the time limit stopped" in result.stderr and "sd-reproduce study=" in result.stdout


def test_two_jobs_never_train_the_same_run():
    processes = [start_cli("train", *LONG_RUN) for _ in range(2)]
    assert sum(wait_for_cli(process).count(" epoch ") for process in processes) == 50
    assert len(read_run_files()) == 1


def flip_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("damage", [flip_bit, lambda path: os.truncate(path, 99)])
def test_damaged_files_are_named_and_kept(damage):
    run_cli_checked("train", *SMOKE)
    expected = read_final_states(RESULTS)
    [record], [checkpoint] = RESULTS.glob("runs/*"), RESULTS.glob("checkpoints/*")
    os.truncate(record, 99)
    stderr = run_cli_checked("train", *SMOKE).stderr
    assert record.name in stderr and " epoch " not in stderr
    assert read_final_states(RESULTS) == expected
    record.unlink()
    damage(checkpoint)
    assert checkpoint.name in run_cli_checked("train", *SMOKE).stderr
    assert read_final_states(RESULTS) == expected
    assert len(list(RESULTS.glob("*/*.damaged-*"))) == 2


def test_full_disk_is_named_and_loses_nothing():
    run_cli_checked("train", *SMOKE, "results_dir=uninterrupted")
    disk_full = OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    with mock.patch("os.fsync", side_effect=[None, disk_full]):
        result = run_cli("train", *SMOKE, "checkpoint_interval=0")
    assert result.status == 1 and "No space left" in result.stderr and ".pt" in result.stderr
    assert not list(Path().rglob("*.partial"))
    assert "resuming after 1.00 epochs" in run_cli_checked("train", *SMOKE).stderr
    assert read_final_states(RESULTS) == read_final_states("uninterrupted")


def test_file_system_without_flock_is_refused():
    with mock.patch("fcntl.flock", side_effect=OSError(errno.ENOSYS, "not implemented")):
        result = run_cli("train", *SMOKE)
    assert result.status and "does not support flock" in result.stderr and not read_run_files()
