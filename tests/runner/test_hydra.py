"""Hydra's own features work as its users expect."""

import os
import sys
from pathlib import Path
from unittest import mock

import hydra
import pytest
import yaml

import sd_repro
from helpers import (
    RESULTS,
    SMOKE,
    read_run_files,
    run_cli_checked,
    start_cli,
    wait_for_cli,
    write_config,
)
from sd_repro.experiments.cli.composer import Composer, convert_config, load_defaults
from sd_repro.experiments.cli.composition import compose_study_options


@pytest.mark.parametrize("command", ["train", "reproduce"])
def test_help_gives_the_meaning_of_every_setting(command):
    lines = [line.split() for line in run_cli_checked(command, "--help").stdout.splitlines()]
    described = {line[0] for line in lines if len(line) > 3}
    assert {f"{key.rpartition('.')[2]}:" for key in load_defaults(command)} <= described


def test_printing_configs():
    for flags in (["--cfg"], ["--cfg", "job", "--resolve"]):
        config = yaml.safe_load(
            run_cli_checked("train", "model=nin", *flags, "profile=short").stdout
        )
        assert (config["epochs"], config["lr"]) == (12, 0.04)
    config = yaml.safe_load(run_cli_checked("reproduce", "launcher=slurm", "--cfg", "hydra").stdout)
    assert config["hydra"]["launcher"]["gpus_per_node"] == 1
    assert "regularizer/spectral" in wait_for_cli(start_cli("train", "--info", "defaults"))
    assert not list(Path().iterdir())


@pytest.mark.parametrize("group", ["dataset", "model", "regularizer", "position", "optimizer"])
def test_loading_an_option_gives_what_hydra_composes(group):
    composer = Composer()
    for name in composer.list_options(group):
        expected = convert_config(composer.compose(None, [f"+{group}={name}"]))[group]
        assert expected.items() <= composer.load_option(group, name).items()


def test_shell_completion():
    with mock.patch.dict(os.environ, COMP_LINE="sd-train regularizer=dropc"):
        assert run_cli_checked("train", "-sc", "query=bash").stdout.split() == [
            "regularizer=dropconnect"
        ]


def test_interpolation_sees_the_resolved_settings():
    config = "_target_: torch.nn.Dropout\np: ${lr}\ninplace: false\nmeta: {label: 'Of ${epochs}'}"
    write_config("mine/regularizer/linked.yaml", config)
    record = sd_repro.train(*SMOKE, "regularizer=linked", config_dirs=["mine"])
    assert record["config"]["regularizer"]["p"] == 0.03
    builder = compose_study_options(["profile=short"], ["mine"]).builder
    regularizer = builder.build_config("cifar10", "lenet", "linked", {"lr": 0.5}).regularizer
    assert (regularizer.arguments["p"], regularizer.meta.label) == (0.5, "Of 21")


def test_precedence_of_a_studys_settings():
    write_config(
        "mine/experiment/slow.yaml", "# @package _global_\nlr: 0.001\nregularizer: {p: 0.2}"
    )
    for overrides in (["+experiment=slow"], ["lr=0.001", "regularizer.p=0.2"]):
        builder = compose_study_options(overrides, ["mine"]).builder
        tuned = {"lr": 0.5, "regularizer.p": 0.5, "regularizer.tau": 0.1}
        config = builder.build_config("mnist", "lenet", "spectral", tuned, row={"lr": 0.25})
        assert config.lr == 0.25
        assert [config.regularizer.arguments[key] for key in ("p", "tau", "eta")] == [
            0.2,
            0.1,
            None,
        ]


def test_experiment_file_sweeps_through_sweeper_params():
    assert (
        "12 to do"
        in run_cli_checked("train", *SMOKE, "+experiment=baselines", "dry_run=true").stderr
    )


def test_optuna_minimizes_the_validation_error():
    overrides = "hydra.sweeper.n_trials=4", "hydra.sweeper.n_jobs=2", "profile.generated_images=100"
    wait_for_cli(start_cli("train", *SMOKE, "+experiment=optuna", *overrides))
    [path] = RESULTS.glob("launches/*/optimization_results.yaml")
    result, runs = yaml.safe_load(path.read_text()), read_run_files()
    [best] = [run for run in runs if run["config"]["lr"] == result["best_params"]["lr"]]
    assert len(runs) == 4
    assert result["best_value"] == best["val_error"] == min(run["val_error"] for run in runs)


def test_hydras_own_launcher_runs_each_job():
    overrides = "hydra/launcher=basic", "hydra.job.chdir=true"
    run_cli_checked("train", *SMOKE, "-m", "seed=0,1", *overrides)
    assert len(read_run_files()) == 2 and [path.name for path in Path().iterdir()] == ["results"]


def test_training_inside_another_hydra_application(tmp_path):
    write_config("theirs/config.yaml", "answer: 42")
    with hydra.initialize_config_dir(str(tmp_path / "theirs"), version_base="1.3"):
        assert sd_repro.train(*SMOKE)["config"]["epochs"] == 2
        assert hydra.compose("config").answer == 42


def test_several_config_directories_and_an_unquoted_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    write_config("first dir/regularizer/mine.yaml", "_target_: torch.nn.Dropout")
    write_config("second/position/mine.yaml", "name: early\nat: null")
    directories = "-cd", "first dir", "--config-dir=second"
    run_cli_checked(
        "train", *SMOKE, *directories, "regularizer=mine", "position=mine", "results_dir=é (2)"
    )
    assert read_run_files("é (2)")[0]["config"]["position"] == {"at": ["pool1"]}
