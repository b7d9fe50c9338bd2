"""Verdicts on fake records whose answers are known."""

import re

import numpy as np
import pytest
from fake_records import (
    CHANCE_ERROR,
    list_configs,
    plan,
    render,
    write,
    write_fake_measurement,
    write_fake_record,
)
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from helpers import RESULTS
from sd_repro.experiments.report.claims import CLAIMS
from sd_repro.experiments.report.verdicts import (
    ClaimRow,
    combine_verdicts,
    select_best_by_other_seeds,
)
from sd_repro.experiments.storage.records import (
    OverheadValues,
    PhaseTiming,
    SampledScores,
    SamplingValues,
    Scores,
    SpectrumValues,
    Uncertainty,
)
from sd_repro.experiments.studies.differences import compute_interval

SUPPORTED, CONTRADICTED, UNDECIDED = "supported", "contradicted", "undecided"


def write_study_records(study, get_error, *overrides, **origin):
    """Seeds differ widely, so that only a paired test sees an effect."""
    for config in list_configs(f"study={study}", *overrides):
        regularizer = config.regularizer
        error = get_error({"name": regularizer.name, "at": config.sites} | regularizer.arguments)
        if isinstance(error, float | int):
            error += config.seed * (5 + 0.001 * error)
        write_fake_record(config, error, **origin)


def list_rows(number, *overrides):
    claim = CLAIMS[number]
    rows = (r for name in claim.studies for r in claim.list_rows(render(name, *overrides).groups))
    return [row for row in rows if row.verdict != "not run"]


def list_verdicts(number, *overrides):
    return [row.verdict for row in list_rows(number, *overrides)]


@given(st.lists(st.integers(-50, 50), min_size=2, max_size=6, unique=True))
def test_interval_matches_scipy(values):
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert compute_interval(values) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("values", "bounds", "expected"),
    [
        ([1.0, 1.1, 1.2], {"low": 0}, SUPPORTED),
        ([-1.0, -1.1, -1.2], {"low": 0}, CONTRADICTED),
        ([0.1, 1, 2], {"low": 0}, UNDECIDED),
        ([99], {"low": 0}, UNDECIDED),
        ([0, 0], {"low": 0, "is_strict": True}, UNDECIDED),
        ([0.01, 0, -0.01], {"low": -0.1, "high": 0.1}, SUPPORTED),
        ([0.1, 0, -0.1], {"low": -0.1, "high": 0.1}, UNDECIDED),
        ([0.51, 0.5, 0.49], {"low": -0.1, "high": 0.1}, CONTRADICTED),
        ([3, 4], {}, "no verdict"),
        ([], {"low": 0}, "not run"),
    ],
)
def test_row_verdict(values, bounds, expected):
    row = ClaimRow("", dict(enumerate(values)), [], **bounds)
    assert row.verdict == combine_verdicts([row]) == expected


def test_claim_is_supported_only_if_every_row_is():
    rows = [ClaimRow("", values, [], low=0) for values in ({0: 1, 1: 1.01}, {0: -1, 1: -1.01}, {})]
    verdicts = [combine_verdicts([rows[0], row]) for row in rows]
    assert verdicts == [SUPPORTED, CONTRADICTED, UNDECIDED]


def test_no_seed_selects_its_own_minimum():
    candidates = [{0: 1, 1: 5, 2: 5}, {0: 9, 1: 4, 2: 4}]
    assert select_best_by_other_seeds(candidates) == {0: 9, 1: 5, 2: 5}


def test_claim_1_is_judged_for_each_spectral_row():
    path = RESULTS / "paper/tuned.yaml"
    path.parent.mkdir(parents=True)
    path.write_text("mnist: {lenet: {regularizers: {spectral: {regularizer.eta: 0.9}}}}")
    errors = {"none": 3, "dropout": 1, "dropconnect": None, 0.3: 4, 0.9: 2}
    write_study_records("table2", lambda r: errors[r.get("eta") or r["name"]], "models=lenet")
    assert list_verdicts("1a") == [CONTRADICTED, CONTRADICTED, UNDECIDED]
    assert list_verdicts("1b") == [SUPPORTED, CONTRADICTED, UNDECIDED]
    assert list_rows("1b")[0].statistic.endswith("(hand-edited)")


def test_collapsed_run_leaves_a_row_undecided():
    for config in list_configs("study=table2", "models=lenet", "choices=none"):
        error = 1 if config.regularizer.name == "spectral" else 5 + config.seed / 100
        is_collapsed = (config.regularizer.name, config.seed) == ("dropout", 2)
        write_fake_record(config, CHANCE_ERROR if is_collapsed else error)
    assert list_verdicts("1a", "choices=none") == [SUPPORTED, UNDECIDED, SUPPORTED]
    assert list_verdicts("1b", "choices=none") == []
    write("study=report", "choices=none")
    assert "| 2, 1 collapsed |" in (RESULTS / "paper/report.md").read_text()


@pytest.mark.parametrize("origin", [{}, {"jobs_per_gpu": 2}, {"concurrent_runs": 4}])
def test_claim_2_shows_seconds_only_for_an_unshared_device(origin):
    curves = {"none": 9, "dropout": [9.0] * 119 + [5.0] * 81, "spectral": [9.0] * 39 + [4.0] * 161}
    write_study_records("figure1", lambda r: curves[r["name"]], **origin)
    expected = [(3, SUPPORTED)] if origin else [(3, SUPPORTED), (3, "no verdict")]
    assert [(row.values[0], row.verdict) for row in list_rows("2")] == expected
    assert {row["seconds"] for row in render("figure1").data} == {None if origin else 0.5}


@pytest.mark.parametrize("origin", [{"threads": 2}, {"device": "H100"}, {"compiled": True}])
def test_claim_2_omits_seconds_if_execution_settings_differ(origin):
    for config in list_configs("study=figure1"):
        is_different = config.regularizer.name == "spectral" and config.seed == 1
        write_fake_record(config, 1.0, **(origin if is_different else {}))
    assert [row.statistic.rpartition(", ")[2] for row in list_rows("2")] == ["in epochs"]


def test_claim_3():
    errors = {"hyper1d": 1.05, "hyper2d": 1, "spatial2d": 0.5}
    write_study_records("table3", lambda r: errors[r["transform"]])
    assert list_verdicts("3") == [CONTRADICTED, SUPPORTED, CONTRADICTED, SUPPORTED, CONTRADICTED]


def test_claim_4():
    errors = {"stage2.middle.relu1": 10, "stage3.last.shortcut": 11}
    write_study_records(
        "figure5",
        lambda r: 5 if len(r["at"]) > 1 else errors.get("".join(r["at"]), 12),
        "models=resnet",
    )
    assert list_verdicts("4") == [SUPPORTED, CONTRADICTED, CONTRADICTED]


def test_claim_5():
    write_study_records(
        "figure6", lambda r: 10 + abs(r["eta"] - 0.8) if r.get("eta") else 10.2, "models=lenet"
    )
    assert list_verdicts("5") == [CONTRADICTED, SUPPORTED]


def test_claims_6_7_and_9():
    shares, timing = np.linspace(1, 0, 101), PhaseTiming(1.07, 1, 7)
    sampled = (SampledScores(12, 0, 0, 0, 1, 12), SampledScores(10, 0, 0, 0, 9, 11))
    values = {
        "spectrum": SpectrumValues(*(each.tolist() for each in (1 - shares, shares, shares**0.5))),
        "sampling": SamplingValues(Scores(10, 0, 0, 0), sampled, Uncertainty(0.01, 0.2), ()),
        "overhead": OverheadValues(timing, timing),
    }
    for study in ("figure8", "table6", "overhead"):
        for task in plan(f"study={study}", "models=nin").tasks:
            if task.measurement:
                write_fake_measurement(task, values[task.measurement.kind])
    assert list_verdicts("7") == [SUPPORTED, SUPPORTED, CONTRADICTED]
    rows = list_rows("6") + list_rows("9")
    assert [row.values[0] for row in rows] == pytest.approx([100 - 100 * 0.1**0.5, 7, 7])
    assert {row.verdict for row in rows} == {"no verdict"}


def test_claim_8():
    errors = {"dropout": 1, "spectral_and_dropout": 2}
    write_study_records("controls", lambda r: errors.get(r["name"], 3))
    assert list_verdicts("8") == [CONTRADICTED, SUPPORTED]


@pytest.mark.parametrize(
    ("override", "origin", "expected"),
    [
        ("profile=paper", {}, "Supported"),
        ("profile=paper", {"unofficial": "partial"}, "Supported (indicative)"),
        ("profile=paper", {"code": "v0"}, "Supported (indicative)"),
        ("profile=short", {}, "Supported (indicative)"),
        ("epochs=3", {}, "Supported (indicative)"),
    ],
)
def test_only_paper_budget_on_official_data_confirms(override, origin, expected):
    errors = {"hyper1d": 1.05, "hyper2d": 1, "spatial2d": 1.05}
    write_study_records("table3", lambda r: errors[r["transform"]], override, **origin)
    report = write("study=report", override).paths[0].read_text()
    assert re.findall(r"^\*\*(.*): (\d+) of \d+ rows run\.\*\*$", report, re.M)[2:] == [
        *(("Not run", "0"), (expected, "5")),
        *[("Not run", "0")] * 6,
    ]
    command = f"sd-reproduce study=figure4 {override}".removesuffix(" profile=paper")  # the default
    assert re.search(rf"`{command}` \(6 jobs, about [\d.]+ ", report)


def test_report_renders_without_the_usual_competitors():
    write_study_records("table4", lambda r: 5, "regularizers=[dropblock]", "models=lenet")
    report = write("study=report", "regularizers=[dropblock]").paths[0].read_text()
    assert "| DropBlock " in report and "| No regularizer " not in report
