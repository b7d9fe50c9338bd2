"""The commands, from start to exit."""

import subprocess
import sys
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch

from sd_repro.experiments.storage.record_files import read_record, write_record
from sd_repro.experiments.storage.records import RunRecord, format_run_name

from .timing import benchmark_interleaved, print_table, time_workload


def build_command(name: str, *arguments: str) -> list[str]:
    return [str(Path(sys.executable).with_name(f"sd-{name}")), *arguments]


def run_command(command: list[str], directory: str) -> None:
    subprocess.run(command, cwd=directory, check=True, capture_output=True)


def _replicate_record(runs_directory: Path, count: int) -> None:
    """Add `count` records of 200 epochs, each with its own learning rate."""
    record = read_record(next(runs_directory.iterdir()))
    assert isinstance(record, RunRecord)
    for index in range(count):
        config = replace(record.config, lr=1 + index)
        copy = replace(record, config=config, history=record.history[:1] * 200)
        write_record(runs_directory / f"{format_run_name(config)}.json", copy)


def benchmark_commands(device: torch.device) -> None:
    smoke = ["profile=smoke", "models=lenet", "data_dir=data"]
    table2 = build_command("reproduce", "study=table2", *smoke)
    commands = {
        "python -c 'import torch'": [sys.executable, "-c", "import torch"],
        "sd-train --help": build_command("train", "--help"),
        "A study with nothing left to train": table2,
        "Rendering a table": [*table2, "train=false"],
        "Planning study=all": build_command(
            "reproduce", "study=all", "dry_run=true", "data_dir=data"
        ),
        "The report": build_command("reproduce", "study=report", "model=lenet", *smoke),
    }
    large_commands = {
        "Rendering a table": [*table2, "train=false"],
        "sd-summary": build_command("summary"),
    }
    with tempfile.TemporaryDirectory() as directory:
        run = partial(run_command, directory=directory)
        run(build_command("reproduce", "study=all", "model=lenet", "seeds=0", *smoke))
        run(table2)
        workloads = {name: partial(run, command) for name, command in commands.items()}
        durations = benchmark_interleaved(workloads, rounds=3)
        _replicate_record(Path(directory, "results/local/runs"), 10_000)
        for name, command in large_commands.items():
            durations[f"{name}, among 10,000 records"] = time_workload(partial(run, command))
    print_table("Commands", ["Command", "Seconds"], list(durations.items()))
