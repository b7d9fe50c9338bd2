"""sd-reproduce's options and plans."""

import re
from pathlib import Path

import pytest

from helpers import RESULTS, SMOKE, read_run_files, run_cli, run_cli_checked
from sd_repro.experiments.api import Workspace
from sd_repro.experiments.cli.composition import (
    compose_run_config,
    compose_runtime_options,
    compose_study_options,
)
from sd_repro.experiments.cli.reproduce import suggest_smaller_budget
from sd_repro.experiments.config.cost import get_nominal_sizes
from sd_repro.experiments.config.tasks import Measurement, Task
from sd_repro.experiments.storage.store import ResultStore
from sd_repro.experiments.studies.catalogue import plan_study


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("study=table9", "table2, table3"),
        ("models=[vgg]", "lenet, nin"),
        ("also=[x]", "dropout"),
        ("regularizer=dropout", "also=[dropout]"),
        ("model.width=3", "model.depth"),
        ("seeds=[-1]", "seeds"),
        ("trials=0", "trials"),
        ("regularizer.p=2", "from 0 to 1"),
        ("model.depth=12", "9t + 2"),
        ("choices=mine.yaml", "ours, none or the path"),
        ("jobs_per_gpu=0", "jobs_per_gpu"),
        ("cuda_graphs=2", "true or false"),
    ],
)
def test_bad_input(override, message):
    result = run_cli("reproduce", *SMOKE, override)
    assert result.status == 2 and message in result.stderr and not read_run_files()


def test_sweep_of_studies_is_checked_before_the_first_trains():
    result = run_cli("reproduce", *SMOKE, "-m", "study=table3", "regularizer.p=0.1,2")
    assert result.status == 2 and not read_run_files()


@pytest.mark.parametrize(
    ("overrides", "name"),
    [
        ("", "short"),
        ("dataset.verify=false seeds=[4] seed=1", "short"),
        ("max_grad_norm=null", "short-unclipped"),
        ("epochs=3", "short-epochs=3-543da7"),
        (
            "model=nin position=early regularizer.p=0.1",
            "short-model=nin,position.at=None,position.name=early,regularizer.p=0.1-3a5b3e",
        ),
    ],
)
def test_output_directory_has_the_name_that_release_0_3_gave_it(overrides, name):
    options = compose_study_options(["profile=short", *overrides.split()])
    assert options.output_directory == (RESULTS / name).resolve()


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ("study=table2", {"profile": "short", "models": "[lenet]"}),
        ("study=table2 profile=short models=[lenet]", {"seeds": "[0]"}),
        ("study=table6", {"profile": "short"}),  # it has no LeNet
        ("study=table6 profile=short seeds=[1,2]", {"seeds": "[1]"}),
        ("study=table6 profile=short seeds=[0]", {}),
    ],
)
def test_smaller_budget_still_trains_something(overrides, expected):
    options = compose_study_options(overrides.split())
    tasks = plan_study(options, ResultStore(RESULTS)).tasks
    assert suggest_smaller_budget(options, tasks) == expected


def test_dry_run_plans_and_writes_nothing():
    overrides = "study=table2", "dry_run=true", "data_dir=data", "dataset.mirrors=[]", "device=cpu"
    stderr = run_cli_checked("reproduce", *overrides).stderr
    assert "0 done" in stderr and "profile=short" in stderr and not list(Path().iterdir())
    assert " data_dir=data " in stderr  # in the command for a smaller budget, as it was typed
    assert list(dict.fromkeys(re.findall(r"mnist (\w+)", stderr))) == ["lenet", "nin", "resnet"]


@pytest.mark.parametrize(("extra", "image_count"), [(True, 604_388), (False, 73_257)])
def test_cost_counts_svhns_extra_images_only_if_they_are_used(extra, image_count):
    config = compose_run_config("dataset=svhn", f"dataset.extra={extra}")
    assert get_nominal_sizes(config) == (image_count, 26_032)


def test_measurement_retrains_a_run_whose_weights_are_gone():
    run_cli_checked("train", *SMOKE, "dataset=cifar10")
    config = compose_run_config(*SMOKE, "dataset=cifar10")
    task = Task(config, Measurement("spectrum", 1000))
    planner = Workspace(compose_runtime_options(*SMOKE)).runner.planner
    with_weights = planner.estimate_seconds(task)
    for checkpoint in RESULTS.glob("checkpoints/*"):
        checkpoint.unlink()
    expected = with_weights + planner.estimate_seconds(Task(config))
    assert planner.estimate_seconds(task) == pytest.approx(expected)
    run_cli_checked("reproduce", "study=figure8", *SMOKE, "models=lenet", "seeds=0", "choices=none")
    assert len(list(RESULTS.glob("measurements/*"))) == len(read_run_files()) == 1
