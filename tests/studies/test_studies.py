"""The studies from end to end, and their costs."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from fake_records import list_configs, plan, read_csv
from torch import nn

from helpers import BIN, RESULTS, ROOT, SMOKE, read_run_files, run_cli_checked
from sd_repro.experiments.config.cost import estimate_reference_seconds, get_nominal_sizes
from sd_repro.experiments.config.tasks import deduplicate_tasks
from sd_repro.experiments.formatting import format_duration
from sd_repro.experiments.studies.catalogue import REPORTED_STUDIES, STUDIES
from sd_repro.experiments.training.network import build_network


def test_every_study_runs_in_smoke_and_the_notebooks_redraw_it():
    # Whether a run of two steps collapses depends on its settings, so ours must not apply.
    overrides = ("seeds=0", "model=lenet", "choices=none")
    arguments = ("study=all", *SMOKE, "trials=1", *overrides)
    run_cli_checked("reproduce", *arguments)
    [directory] = RESULTS.glob("smoke-*")
    for name in REPORTED_STUDIES:
        extensions = ("png", "pdf") if name.startswith("figure") else ("tex",)
        assert all((directory / f"{name}.{each}").stat().st_size for each in extensions)
        text = (directory / f"{name}.md").read_text()
        assert (
            "Profile smoke; 2 epochs" in text
            and "not run" not in text.replace("not run here", "")
            and "sd-reproduce" not in text
        )
        assert {row["profile"] for row in read_csv(directory / f"{name}.csv")} == {"smoke"}
    page = (directory / "report.html").read_text()
    assert "sd-reproduce" not in page
    assert page.count('src="data:image/png') == page.count("src=") == 9  # with the headline twice
    result = run_cli_checked("reproduce", *arguments, "dry_run=true")
    assert " 0 to do" in result.stderr

    environment = os.environ | {"SD_RESULTS": str(RESULTS.resolve()), "SD_PROFILE": "smoke"}
    environment |= {"SD_OVERRIDES": " ".join(overrides), "IPYTHONDIR": "ipython"}
    environment |= {"JUPYTER_RUNTIME_DIR": str(Path.cwd())}
    command = [
        BIN / "jupyter-nbconvert",
        "--execute",
        "--to=notebook",
        f"--output-dir={Path.cwd()}",
    ]
    subprocess.run([*command, *ROOT.glob("notebooks/*.ipynb")], env=environment, check=True)
    assert Path("figures.ipynb").read_text().count('"image/png"') == 8
    assert '"image/png"' in Path("layer.ipynb").read_text()


@pytest.mark.parametrize(("model", "site_count"), [("nin", 8), ("resnet", 3)])
def test_other_networks_have_the_sites_of_figures_5_and_8(model, site_count):
    arguments = (*SMOKE, f"models={model}", "seeds=0")
    for config in list_configs("study=figure5", *arguments):
        network = build_network(config, 3, 10)
        assert not any(isinstance(network.get_submodule(s), nn.Identity) for s in config.sites)
    run_cli_checked("reproduce", "study=figure8", *arguments)
    [path] = RESULTS.glob("measurements/*.json")
    by_site = json.loads(path.read_text())["values"]["by_site"]
    assert [len(curves) for curves in by_site.values()] == [3] * site_count


def test_studies_share_runs_and_a_second_call_trains_nothing():
    arguments = (*SMOKE, "models=[lenet]", "choices=none")
    assert "8 to do" in run_cli_checked("reproduce", "study=table2", *arguments).stderr
    assert "2 done, 4 to do" in run_cli_checked("reproduce", "study=table3", *arguments).stderr
    records = read_run_files()
    for study in ("table2", "table3", "figure1"):
        assert " 0 to do" in run_cli_checked("reproduce", f"study={study}", *arguments).stderr
    assert read_run_files() == records


def test_measurement_retrains_a_run_whose_checkpoint_is_gone():
    run_cli_checked("train", *SMOKE, "dataset=cifar10")
    for checkpoint in RESULTS.glob("checkpoints/*"):
        checkpoint.unlink()
    run_cli_checked("reproduce", "study=figure8", *SMOKE, "models=lenet", "seeds=0", "choices=none")
    assert len(list(RESULTS.glob("measurements/*"))) == len(read_run_files()) == 1


@pytest.mark.parametrize("profile", ["paper", "short"])
def test_docs_give_the_cost_of_each_study(profile):
    text = (ROOT / "docs/studies.md").read_text()
    rows = re.findall(r"^\| `(\w+)` .*\| ([\d.]+ \w+) \| ([\d.]+ \w+) \|$", text, re.M)
    expected = {}
    for study in [*STUDIES, "all"]:
        study_plan = plan(f"study={study}", f"profile={profile}")
        tasks = deduplicate_tasks(study_plan.tasks + study_plan.deferred)
        expected[study] = format_duration(sum(map(estimate_reference_seconds, tasks)))
    assert {study: costs[profile == "short"] for study, *costs in rows} == expected


@pytest.mark.parametrize(("extra", "image_count"), [(True, 604_388), (False, 73_257)])
def test_cost_counts_extra_svhn_images_only_if_they_are_used(extra, image_count):
    config = list_configs("study=table5", f"dataset.extra={extra}")[0]
    assert get_nominal_sizes(config) == (image_count, 26_032)
