"""The paper's setting, the readings, the headline, and what the figures show."""

import math
import re
import statistics

import pytest
import torch
from fake_records import (
    CHANCE_ERROR,
    compose_options,
    draw,
    list_configs,
    list_texts,
    plan,
    render,
    write,
    write_fake_measurement,
    write_fake_record,
)
from scipy import stats
from torch.nn import functional as F

from helpers import RESULTS, write_config
from sd_repro.experiments.config.keys import flatten_settings
from sd_repro.experiments.report.readme import format_headline_table, render_headline
from sd_repro.experiments.storage.records import SpectrumValues
from sd_repro.experiments.storage.store import ResultStore
from sd_repro.experiments.studies.spectra import compute_noise_power
from sd_repro.models.matconvnet import MatConvNetLeNet, build_optimizer

TUNED = "{lr: 0.01, regularizer.tau: 0.5, regularizer.p: 0.6, position.at: [pool1]}"


@pytest.fixture
def _tune_spectral():
    path = RESULTS / "paper/tuned.yaml"
    path.parent.mkdir(parents=True)
    entry = f"{{regularizers: {{spectral: {TUNED}}}}}"
    path.write_text(f"cifar10: {{lenet: {entry}, nin: {entry}}}")


@pytest.mark.usefixtures("_tune_spectral")
@pytest.mark.parametrize(
    "study", ["table3", "table6", "figure1", "figure4", "figure7", "figure8", "controls"]
)
def test_study_trains_the_papers_setting_at_the_tuned_rate(study):
    configs = list_configs(f"study={study}", "models=[lenet,nin]")
    assert {
        (c.lr, *map(c.regularizer.arguments.get, ("p", "eta", "tau")), "pool1" in c.sites)
        for c in configs
        if c.regularizer.name == "spectral"
    } == {(0.01, 0.2, 0.3, None, False)}


@pytest.mark.usefixtures("_tune_spectral")
def test_other_setting_is_shown_only_until_the_papers_has_runs():
    groups = render("table3").groups.values()
    for group in groups:
        write_fake_record(group.fallback.config, 1.0)
    markdown = write("study=table3", "train=false").markdown
    assert markdown.count("1.00ᵃ") == 3 and "ᵃ 1 seed, not the paper's setting" in markdown
    assert "p = 0.6, tau = 0.5" in markdown and "`sd-reproduce study=table3` (9 jobs" in markdown
    for group in groups:
        write_fake_record(group.config, 2.0)
    markdown = write("study=table3", "train=false").markdown
    assert markdown.count("2.00") == 3 and "not the paper's" not in markdown


def test_each_reading_changes_only_what_it_names():
    changes = {}
    entry = "{lr: 0.02, regularizer.p: 0.25, position.at: [pool2]}"
    write_config("mine.yaml", f"cifar10: {{lenet: {{regularizers: {{dropout: {entry}}}}}}}")
    groups = render("readings", "profile=short", "choices=mine.yaml").groups
    for key, group in groups.items():
        ours = flatten_settings(groups["lenet", key.regularizer, "Our reading"].config)
        theirs = flatten_settings(group.config)
        keys = {name for name in ours | theirs if ours.get(name) != theirs.get(name)}
        changes.setdefault(key.variant, []).append({name.split(".")[0] for name in keys})
        assert (group.config.split, group.config.epochs) == ("val", 21)
    matconvnet = {"model", "optimizer", "lr", "dataset", "weight_decay", "max_grad_norm"}
    assert list(changes.values()) == [
        [set(), set()],
        *[[{"regularizer"}, set()]] * 3,
        *[[set(), set()]] * 2,
        *([each] * 2 for each in ({"augment"}, matconvnet, {"dataset"}, {"max_grad_norm"})),
    ]


def test_readings_compare_with_dropout_under_the_same_conditions():
    for config in list_configs("study=readings", "models=lenet"):
        is_spectral = config.regularizer.name == "spectral"
        error = 20 + config.seed + (-2 if config.augment.flip else 1) * is_spectral
        is_collapsed = config.regularizer.arguments.get("signed")
        stochastic_error = error + (1 if is_spectral else 4)
        write_fake_record(config, CHANCE_ERROR if is_collapsed else error, None, stochastic_error)
    output = render("readings")
    differences = [row[3] for row in list_texts(output.tables[0])]
    assert differences == [
        *("+1.00", "", "+1.00", "+1.00", "-2.00", "+2.00", "-2.00", "", "+1.00", "+1.00")
    ]
    assert (
        "2 of 9 readings (significantly lower in 2, significantly higher in 6)" in output.notes[0]
    )
    assert "In 1 reading, a run diverged or collapsed" in output.notes[0]
    assert [text.get_text() for text in draw(output).axes[0].texts] == ["diverged or collapsed"]


def test_matconvnet_pools_are_padded_at_the_bottom_and_right():
    model, x = MatConvNetLeNet(), torch.randn(2, 3, 8, 8)
    padded = F.pad(x, (0, 1, 0, 1), value=math.nan).unfold(2, 3, 2).unfold(3, 3, 2).flatten(4)
    torch.testing.assert_close(model.reduce1(x), padded.nan_to_num(-math.inf).amax(4))
    torch.testing.assert_close(model.reduce2(x), padded.nanmean(4))
    assert model.conv1.weight.std().item() == pytest.approx(0.01, rel=0.1)
    assert model.conv3.weight.std().item() == pytest.approx(0.05, rel=0.1)


def test_matconvnet_rates():
    model = MatConvNetLeNet()
    optimizer = build_optimizer(model.parameters(), 0.005, 0.9, 1e-4, fused=False)
    rates = {p: group["lr"] for group in optimizer.param_groups for p in group["params"]}
    assert [rates[p] for p in model.parameters()] == pytest.approx([0.005, 0.1] * 4 + [5e-4, 0.01])


def test_headline_and_summary_come_from_the_records():
    errors = {"spectral": [5.0, 7.2, 9.1], "dropout": [6.0, 8.0, 10.0]}
    for config in list_configs("study=table4", "models=nin", "regularizers=[dropout,spectral]"):
        if config.regularizer.name in errors and not config.augment.flip:
            write_fake_record(config, errors[config.regularizer.name][config.seed])
    [axes] = draw(render("headline")).axes
    points = [list(line.get_xdata()) for line in axes.lines if len(line.get_xdata())]
    interval = stats.ttest_rel(*errors.values()).confidence_interval()
    assert points[:3] == [pytest.approx(each) for each in ([-0.9], [*interval], [9.14 - 11.4])]

    markdown_path, page_path = write("study=report").paths
    summary = markdown_path.read_text().partition("## The claims")[0]
    assert "NiN on CIFAR-10. Not trained: LeNet, ResNet." in summary
    assert "200 epochs and 3 seeds" in summary  # although Figure 8 has no measurements
    assert "in 1 of 1 comparison (significantly lower in 1, significantly higher in 0)" in summary
    page = page_path.read_text()
    assert set(re.findall('href="#(.*?)"', page)) <= set(re.findall(' id="(.*?)"', page))

    table = format_headline_table(render_headline(compose_options(), ResultStore(RESULTS)))
    assert "| NiN on CIFAR-10, 200 epochs |" in table and "LeNet" not in table
    assert f"| **7.10 ± {statistics.stdev(errors['spectral']):.2f}** (9.14) " in table


@pytest.mark.parametrize("study", ["figure5", "figure6"])
def test_scan_has_baselines_and_no_empty_panel(study):
    assert render(study).draw is None
    for config in list_configs(f"study={study}", "models=resnet", "seeds=0"):
        if not config.regularizer.arguments.get("tau"):
            write_fake_record(
                config, {"none": 9.0, "dropout": 7.0}.get(config.regularizer.name, 8.0)
            )
    figure = draw(render(study))
    assert [axes.get_title() for axes in figure.axes if axes.get_title()] == ["ResNet on CIFAR-10"]
    lines = {line.get_label(): line.get_xydata()[0] for line in figure.axes[0].lines}
    assert (lines["No regularizer"][1], lines["Dropout"][1]) == (9, 7)
    [paper_x] = (x for label, (x, _) in lines.items() if label.startswith("The paper's best"))
    assert paper_x == {"figure5": 8, "figure6": 0.4}[study]


def test_training_error_is_on_a_log_axis():
    write_fake_record(list_configs("study=figure1")[0], 1.0)
    axes = draw(render("figure1")).axes[0]
    assert (axes.get_ylabel(), axes.get_yscale()) == ("Training error (%)", "log")


@pytest.mark.parametrize("pruned_percent", [0, 30, 90, 99, 100])
def test_noise_power_matches_scipy(pruned_percent):
    expected = 100 * stats.chi2(3).sf(stats.chi2(1).ppf(pruned_percent / 100))
    assert compute_noise_power(pruned_percent) == pytest.approx(expected)


def test_figure_8_has_a_curve_for_each_transform_and_site():
    def create_curve(exponent):
        return tuple(1 - (pruned / 100) ** exponent for pruned in range(101))

    by_site = {"pool1": {"hyper2d": create_curve(1), "spatial2d": create_curve(2)}}
    by_site["pool2"] = {"hyper2d": create_curve(3)}
    values = SpectrumValues((0, 1, 2), (1, 0.5, 0), (1, 0.9, 0), by_site)
    write_fake_measurement(plan("study=figure8").tasks[1], values)
    output = render("figure8")
    _, hyper2d, spatial2d = draw(output).axes
    assert [line.get_ydata()[90] for line in hyper2d.lines[:2]] == pytest.approx([10, 27.1])
    assert spatial2d.lines[0].get_ydata()[90] == pytest.approx(19)
    assert spatial2d.lines[-1].get_xydata().tolist() == [[90, 96.4]]
    assert "LeNet loses 73% to 90%." in output.remarks
