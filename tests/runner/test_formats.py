"""Files of every released format keep opening. Never regenerate the fixtures: add to them."""

import json
import shutil

import pytest
import torch

from helpers import RESULTS, ROOT, SMOKE, read_run_files, run_cli, run_cli_checked
from sd_repro.experiments.config.serialization import parse_config
from sd_repro.experiments.config.trees import flatten_tree
from sd_repro.experiments.data.cache import prepare_dataset
from sd_repro.experiments.storage.checkpoints import load_checkpoint
from sd_repro.experiments.storage.record_files import read_record, serialize_record
from sd_repro.experiments.training.trainer import ExecutionMode, Trainer, TrainingData

FORMAT_1 = ROOT / "tests/fixtures/format1"
RELEASE_0_3 = ROOT / "tests/fixtures/format1-resume"
RELEASE_0_3_RUN = (
    *SMOKE, "-cd", RELEASE_0_3, "model=tiny", "dataset=cifar10", "batch_size=8", "epochs=3",
    "augment.flip=true", "max_grad_norm=null",
)  # fmt: skip


def test_every_value_of_a_record_is_read():
    paths = [*ROOT.glob("tests/fixtures/**/*-seed*.json"), *ROOT.glob("results/published/*/*.json")]
    assert len(paths) > 100
    for path in paths:
        expected = flatten_tree(json.loads(path.read_text()))
        actual = flatten_tree(serialize_record(read_record(path)))
        for key in expected.keys() - {"format", "status"}:  # format 2 tells a collapse apart
            assert actual[key] == expected[key], (path.name, key)


def test_records_of_format_1_are_found():
    shutil.copytree(FORMAT_1, RESULTS)
    overrides = *SMOKE, "max_grad_norm=null"
    result = run_cli_checked("train", *overrides, "dataset=cifar10", "stale=keep", "dry_run=true")
    assert "0 to do" in result.stderr
    run_cli_checked("reproduce", *overrides, "study=figure8", "train=false", "choices=none")
    [measurement] = FORMAT_1.glob("measurements/*")
    powers = json.loads(measurement.read_text())["values"]["power"]
    table = (RESULTS / "smoke-unclipped/figure8.csv").read_text()
    assert len(powers) == 101 and all(f",{power}," in table for power in powers)


def test_record_of_release_0_3_is_a_cache_hit_only_without_clipping():
    shutil.copytree(RELEASE_0_3 / "finished", RESULTS)
    assert "already recorded" in run_cli_checked("train", *RELEASE_0_3_RUN).stdout
    assert "already recorded" not in run_cli_checked("train", *RELEASE_0_3_RUN[:-1]).stdout


def test_checkpoint_of_release_0_3_resumes_to_that_releases_result():
    shutil.copytree(RELEASE_0_3 / "halfway", RESULTS)
    assert "resuming after 1.67 epochs" in run_cli_checked("train", *RELEASE_0_3_RUN).stderr
    weights = []
    for directory in (RESULTS, RELEASE_0_3 / "finished"):
        [record] = read_run_files(directory)
        path = directory / "checkpoints" / f"{record['name']}.pt"
        weights.append(torch.load(path, weights_only=True)["trainer"]["model"])
    torch.testing.assert_close(*weights)


@pytest.mark.parametrize("kind", ["runs", "checkpoints"])
def test_newer_format_is_refused_and_left_unchanged(kind):
    run_cli_checked("train", *SMOKE)
    [record], [path] = RESULTS.glob("runs/*"), RESULTS.glob(f"{kind}/*")
    record.unlink()
    path.write_text('{"format": 9}') if kind == "runs" else torch.save({"format": 9}, path)
    content, result = path.read_bytes(), run_cli("train", *SMOKE)
    assert result.status and "has format 9" in result.stderr and path.read_bytes() == content


def test_checkpoint_of_release_0_1_resumes():
    state = load_checkpoint(FORMAT_1 / "checkpoints/halfway.pt")
    expected = load_checkpoint(FORMAT_1 / "checkpoints/finished.pt")["trainer"]["model"]
    config = parse_config(state["config"])
    splits = prepare_dataset(config.dataset, config.split, RESULTS, RESULTS).load("cpu")
    trainer = Trainer(config, TrainingData(*splits, 10), ExecutionMode())
    trainer.load_state_dict(state["trainer"])
    trainer.train_epoch()
    assert trainer.has_ended
    torch.testing.assert_close(trainer.model.state_dict(), expected, atol=1e-4, rtol=0)
