"""Weights & Biases, offline."""

import json
import os
from pathlib import Path
from unittest import mock

from wandb.proto.wandb_internal_pb2 import Record

from helpers import (
    RESULTS,
    SMOKE,
    read_run_files,
    run_cli,
    run_cli_checked,
    start_cli,
    wait_for_cli,
)

BLOCK_SIZE, HEADER_SIZE = 32768, 7  # of the LevelDB log in which W&B stores an offline run


def read_offline_runs():
    """The entries of each offline run, by type."""
    runs = []
    for path in RESULTS.glob("wandb/offline-run-*/*.wandb"):
        content, offset, payload, entries = path.read_bytes(), HEADER_SIZE, b"", {}
        while offset < len(content):
            if (remainder := -offset % BLOCK_SIZE) < HEADER_SIZE:
                offset += remainder
            size = int.from_bytes(content[offset + 4 : offset + 6], "little")
            is_last_fragment = content[offset + 6] in (1, 4)
            offset += HEADER_SIZE + size
            payload += content[offset - size : offset]
            if is_last_fragment:
                entry, payload = Record.FromString(payload), b""
                entry_type = entry.WhichOneof("record_type")
                entries.setdefault(entry_type, []).append(getattr(entry, entry_type))
        runs.append(entries)
    return runs


def read_curve(entries, key):
    items = (item for row in entries["history"] for item in row.item)
    return [json.loads(item.value_json) for item in items if key in (item.key, *item.nested_key)]


def test_each_run_of_a_group_has_its_own_wandb_run(tmp_path):
    overrides = "-m", "seed=0,1", "concurrent_runs=2", "wandb=offline"
    wait_for_cli(start_cli("train", *SMOKE, *overrides, env=os.environ | {"HOME": str(tmp_path)}))
    runs = read_offline_runs()
    assert len({entries["run"][0].run_id for entries in runs}) == 2
    assert len({entries["run"][0].run_group for entries in runs} - {""}) == 1
    expected = [[epoch["train_loss"] for epoch in run["history"]] for run in read_run_files()]
    assert sorted(read_curve(entries, "train_loss") for entries in runs) == sorted(expected)


def test_killed_offline_run_resumes_into_one_complete_curve(tmp_path):
    overrides = *SMOKE, "wandb=offline", "epochs=40", "checkpoint_interval=0"
    environment = os.environ | {"HOME": str(tmp_path)}
    with start_cli("train", *overrides, env=environment) as process:
        next(line for line in process.stdout if "epoch 3/" in line)
        process.kill()
    assert "resuming" in wait_for_cli(start_cli("train", *overrides, env=environment))
    [entries] = read_offline_runs()
    assert read_curve(entries, "epoch") == list(range(1, 41))


def test_online_run_continues_after_its_last_step():
    overrides = *SMOKE, "wandb=online", "checkpoint_interval=0", "epochs=3"
    run_cli_checked("train", *SMOKE, "results_dir=prepared")
    with mock.patch("wandb.init") as init:
        init.return_value.step = 0
        with mock.patch("os.fsync", side_effect=[None, None, OSError("no disk")]):
            run_cli("train", *overrides)
        init.return_value.step = 2  # the server received only the first epoch
        run_cli_checked("train", *overrides)
    first, second = (call.kwargs for call in init.call_args_list)
    assert first["id"] == second["id"] and second["resume"] == "allow"
    assert [call.kwargs["step"] for call in init.return_value.log.call_args_list] == [1, 2, 2, 3]


def test_failure_in_wandb_costs_no_run():
    with mock.patch("wandb.init", side_effect=RuntimeError("no service")):
        assert "W&B failed" in run_cli_checked("train", *SMOKE, "wandb=offline").stderr
    assert len(read_run_files()) == 1


def test_wandb_is_not_imported_by_default(tmp_path):
    Path("wandb.py").write_text("raise SystemExit(9)")
    environment = os.environ | {"HOME": str(tmp_path), "PYTHONPATH": str(tmp_path)}
    assert "test error" in wait_for_cli(start_cli("train", *SMOKE, env=environment))
