"""Checks that take too long for the tests: many kills, and a data set of SVHN's size."""

import json
import os
import random
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from scipy.io import savemat

from .commands import build_command, run_command
from .timing import print_table

KILL_COUNT = 50
SVHN_SIZES = {"train": 73_257, "extra": 531_131, "test": 26_032}


def read_final_states(directory: Path | str) -> dict[str, object]:
    """The history without timings, the stochastic error and the weights of each run, by name."""
    states: dict[str, object] = {}
    for path in Path(directory).glob("runs/*.json"):
        record = json.loads(path.read_text())
        checkpoint = torch.load(Path(directory, f"checkpoints/{path.stem}.pt"), weights_only=True)
        weights = [weight.numpy().tobytes() for weight in checkpoint["trainer"]["model"].values()]
        history = [epoch | {"seconds": None} for epoch in record["history"]]
        states[path.stem] = history, record["stochastic_error"], weights
    assert states, f"{directory} holds no run"
    return states


def benchmark_kills(device: torch.device) -> None:
    """A checkpoint follows every step here, so many kills interrupt the writing of one."""
    command = build_command(
        "train", "profile=smoke", "epochs=120", "batch_size=8", "lr=0.003", "augment.flip=true",
        "device=cpu", "threads=1", "data_dir=data", "checkpoint_interval=0",
    )  # fmt: skip
    delays, kill_count, run_count, identical_count = random.Random(0), 0, 0, 0
    with tempfile.TemporaryDirectory() as directory:
        run_command([*command, "results_dir=uninterrupted"], directory)
        expected = read_final_states(Path(directory, "uninterrupted"))
        while kill_count < KILL_COUNT:
            run_count, status = run_count + 1, -1
            while status:
                with subprocess.Popen(
                    [*command, f"results_dir={run_count}"],
                    cwd=directory,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.PIPE,
                ) as process:
                    assert process.stderr
                    if (
                        any(b" epoch " in line for line in process.stderr)
                        and kill_count < KILL_COUNT
                    ):
                        time.sleep(delays.uniform(0, 1))
                        process.kill()
                    process.communicate()
                status = process.returncode
                assert status <= 0, "a resumed run failed"
                kill_count += status < 0
            identical_count += read_final_states(Path(directory, str(run_count))) == expected
    rows = [[kill_count, run_count, identical_count]]
    print_table("SIGKILL at random moments", ["Kills", "Runs", "Bit-identical runs"], rows)


def benchmark_svhn(device: torch.device) -> None:
    command = build_command(
        "train", "dataset=svhn", "dataset.verify=false", "dataset.mirrors=[]", "data_dir=.",
        "epochs=1", "device=cpu",
    )  # fmt: skip
    generator = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as directory:
        for split, count in SVHN_SIZES.items():
            pixels = generator.integers(0, 256, (count, 3, 32, 32), dtype=np.uint8).T
            labels = generator.integers(1, 11, (count, 1))
            savemat(f"{directory}/{split}_32x32.mat", {"X": pixels, "y": labels})
        start_time = time.perf_counter()
        process = subprocess.Popen(command, cwd=directory)
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0, "the run failed"
        rows = [[usage.ru_maxrss / 2**20, time.perf_counter() - start_time]]
    print_table("Preparing SVHN-sized data, and an epoch of LeNet", ["Peak GiB", "Seconds"], rows)
