"""`make publish`, on the smoke profile."""

import re
import shutil
from pathlib import Path

import pytest
import torch
import yaml

from helpers import RESULTS, SMOKE, expire_after, read_run_files, run_cli_checked, write_config
from scripts.publish import stages
from scripts.publish.__main__ import publish_results
from scripts.publish.weights import export_checkpoint
from sd_repro import load_model
from sd_repro.experiments.errors import InputError


def test_stages_run_in_order_and_later_ones_use_the_tuned_choices(monkeypatch, capsys):
    monkeypatch.setattr(stages, "STAGES", stages.STAGES[:3])
    overrides = [*SMOKE, "regularizers=[dropout]", "batch_size=5", "lr_drops=[]"]

    def count_remaining_jobs():
        publish_results([*overrides, "dry_run=true"])
        return [int(n) for n in re.findall(r"study=.*\| +(\d+) \|", capsys.readouterr().out)]

    assert count_remaining_jobs()[:2] == [4, 2] and not read_run_files()
    publish_results(overrides)
    assert count_remaining_jobs() == [0, 0, 0]
    runs = sorted(read_run_files(), key=lambda run: run["date"])
    assert [run["config"]["split"] for run in runs[:5]] == ["val"] * 4 + ["test"]
    assert not any(run["config"]["augment"]["flip"] for run in runs)
    [report] = RESULTS.glob("smoke*/report.md")
    assert ",tuned," in report.with_name("table2.csv").read_text()


def test_cpu_tunes_at_a_reduced_budget_and_trains_the_winner_at_the_full_one(monkeypatch):
    monkeypatch.setattr(stages, "STAGES", stages.STAGES[:2])
    monkeypatch.setattr(stages, "CPU_TUNING_OVERRIDES", {"smoke": ["epochs=3", "trials=1"]})
    publish_results([*SMOKE, "regularizers=[dropout]"])
    configs = [run["config"] for run in read_run_files()]
    assert [config["epochs"] for config in configs if config["split"] == "val"] == [3, 3]
    [path] = RESULTS.glob("*/tuned.yaml")
    choice = yaml.safe_load(path.read_text())["mnist"]["lenet"]["regularizers"]["dropout"]
    final_configs = [config for config in configs if config["split"] == "test"]
    assert final_configs
    for config in final_configs:
        assert config["epochs"] != 3 and config["lr"] == choice["lr"]
        assert config["regularizer"]["p"] == choice["regularizer.p"]


def test_explicit_choices_take_precedence_over_those_of_the_reduced_budget(monkeypatch):
    monkeypatch.setattr(stages, "STAGES", stages.STAGES[:2])
    monkeypatch.setattr(stages, "CPU_TUNING_OVERRIDES", {"smoke": ["epochs=1", "trials=1"]})
    write_config("mine.yaml", "mnist: {lenet: {regularizers: {dropout: {lr: 0.0123}}}}")
    publish_results([*SMOKE, "regularizers=[dropout]", "choices=mine.yaml"])
    configs = [run["config"] for run in read_run_files()]
    assert {config["lr"] for config in configs if config["split"] == "test"} == {0.0123}


def test_search_that_stops_between_two_data_sets_saves_no_choices():
    with expire_after(4):
        publish_results([*SMOKE, "regularizers=[dropout]", "trials=1"])
    assert [run["config"]["dataset"]["name"] for run in read_run_files()] == ["mnist"]
    assert not list(RESULTS.glob("*/tuned.yaml"))


def test_exported_models_share_their_whitening_and_predict_like_the_checkpoints():
    overrides = ["dataset=mnist5k", "dataset.train_fraction=0.05", "dataset.recipe=zca"]
    run_cli_checked("train", "-m", *SMOKE, *overrides, "regularizer=none,dropout")
    images = torch.randint(0, 256, (4, 1, 28, 28))
    for index, source in enumerate(sorted(RESULTS.glob("checkpoints/*.pt"))):
        export_checkpoint(source, path := Path(f"weights/{index}.pt"))
        expected = load_model(source)(images)
        error = (load_model(path)(images) - expected).norm() / expected.norm()
        assert error < 2 * torch.finfo(torch.float16).eps
    shared_size = Path("weights/mnist5k-preprocessing.pt").stat().st_size
    assert shared_size == pytest.approx(1024 * 1025, rel=0.01)  # a triangle of two-byte values
    assert source.stat().st_size - path.stat().st_size > 1.9 * shared_size
    with pytest.raises(InputError, match=r"from mnist5k-preprocessing.pt, which is missing"):
        load_model(shutil.copy(path, "."))
