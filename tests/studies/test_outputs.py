"""What tables, figures and summaries say about their runs."""

import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from unittest import mock

import pytest
import yaml
from fake_records import (
    CHANCE_ERROR,
    VERSIONS,
    draw,
    list_configs,
    plan,
    read_csv,
    render,
    write,
    write_fake_measurement,
    write_fake_record,
    write_user_regularizer,
)

from helpers import RESULTS, run_cli_checked
from sd_repro.experiments.report.display import DisplayedOutput
from sd_repro.experiments.report.latex import escape_latex
from sd_repro.experiments.storage.records import SpectrumValues
from sd_repro.experiments.storage.store import ResultStore
from sd_repro.experiments.studies.groups import RunGroup
from sd_repro.experiments.studies.tables import create_cell

COMPARE = ("study=compare", "profile=short")


def index_configs(*overrides):
    return {(config.regularizer.name, config.seed): config for config in list_configs(*overrides)}


def test_cell_states_what_it_holds():
    configs = index_configs("study=table2", "models=lenet", "choices=none")
    for seed, error in enumerate([1.0, 2.0, 6.0]):
        write_fake_record(configs["none", seed], error)
    write_fake_record(configs["dropout", 0], CHANCE_ERROR)
    for seed, error in enumerate([None, 0.5, CHANCE_ERROR]):
        write_fake_record(configs["dropconnect", seed], error)
    write_fake_record(configs["spectral", 0], 1.0)
    write_fake_record(configs["spectral", 0], 9.0, code="v0")
    write_fake_record(configs["spectral", 1], 1.0, precision="bfloat16")
    markdown = write("study=table2", "train=false", "choices=none").markdown
    lines = [line for line in markdown.splitlines() if line.startswith("|")]
    assert [[cell.strip() for cell in line.split("|")[2:-1]] for line in lines[2:7]] == [
        ["3.00 ± 2.65", "0.93"],
        ["collapsedᵃ", "0.71"],
        ["0.50ᵇ", "0.77"],  # the lowest, but only after two failures
        ["**1.00 ± 0.00ᶜ**", "**0.51**"],
        ["not tuned", ""],
    ]
    assert (
        "Unless marked: 3 seeds, untuned. ᵃ 1 collapsed, untuned. "
        "ᵇ 1 seed, 1 diverged, 1 collapsed, untuned. ᶜ 2 seeds, mixed precision, untuned."
    ) in markdown
    command = "`sd-reproduce study=table2 choices=none 'models=[nin]'`"
    assert f"- NiN has no runs: {command} (12 jobs, about " in markdown
    latex = (RESULTS / "paper/table2.tex").read_text()
    assert r"\label{tab:table2}" in latex and r"\label{tab:table2-2}" in latex
    assert r"\textbf{1.00 {\ensuremath{\pm}} 0.00}\textsuperscript{c}" in latex
    assert "Collapsed, and in no mean: mnist lenet dropout" in markdown
    assert "float32 on cpu, bfloat16 on cpu." in markdown
    rows = read_csv(RESULTS / "paper/table2.csv")[1:4]
    assert [(row["mean"], row["sd"], row["collapsed_seeds"]) for row in rows] == [
        ("", "", "0"),
        ("0.5", "", "2"),
        ("1.0", "0.0", ""),
    ]


def test_collapsed_run_enters_no_curve_or_measurement():
    for task in plan("study=figure8", "profile=short", "models=lenet").tasks:
        if task.measurement:
            power = 0.9 if task.config.seed else 0.1
            values = SpectrumValues((0, 1, 2), (1, 0.5, 0), (1, power, 0))
            write_fake_measurement(task, values, 10.0 if task.config.seed else CHANCE_ERROR)
    for study, expected in (("figure7", 10), ("figure8", 90)):
        output = render(study, "profile=short")
        curve = draw(output).axes[study == "figure8"].lines[0].get_ydata()
        assert curve[len(curve) // 2] == pytest.approx(expected)
        assert any(note.startswith("Collapsed, and in no mean") for note in output.conditions)


def test_other_code_is_marked_and_equivalent_versions_are_not():
    configs = index_configs(*COMPARE)
    write_fake_record(configs["none", 0], 1.0)
    write_fake_record(configs["none", 1], 1.0, code="v0")
    assert "ᵃ 2 seeds, 1 from other code, mixed code" in write(*COMPARE, "train=false").markdown
    assert read_csv(RESULTS / "short/compare.csv")[0]["other_code_seeds"] == "1"
    assert "1 from other code" in run_cli_checked("summary").stdout

    version, store = VERSIONS.get_run_version(configs["dropout", 0]), ResultStore(RESULTS)
    store.get_run_version = lambda config: replace(version, format1_digest="digest")
    write_fake_record(configs["dropout", 0], 1.0)
    write_fake_record(configs["dropout", 1], 1.0, code="digest")
    store.refresh()
    group = RunGroup(configs["dropout", 0]).load_records(store)
    assert create_cell(group)[:3] == ("1.00 ± 0.00", "2 seeds, untuned", False)


def test_unclipped_runs_are_marked_and_offered():
    for config in list_configs("study=table3", "profile=short", "max_grad_norm=null"):
        write_fake_record(config, 1.0)
    written = write("study=table3", "profile=short", "max_grad_norm=null")
    markdown_path, csv_path, latex_path = written.paths
    for text in (
        markdown_path.read_text(),
        latex_path.read_text(),
        run_cli_checked("summary").stdout,
    ):
        assert "trained without gradient clipping" in text
    assert {row["max_grad_norm"] for row in read_csv(csv_path)} == {"unclipped"}
    for study, is_offered in (("table3", True), ("report", True), ("table5", False)):
        markdown = write(f"study={study}", "profile=short", "train=false").markdown
        assert ("add max_grad_norm=null" in markdown) == is_offered


@pytest.mark.parametrize(
    "overrides",
    [
        ("regularizer.p=0.1", "regularizer.eta=0.5", "regularizer.gradient=masked", "split=test"),
        ("+regularizer.tau=2", "regularizer.transform=hyper1d", "position=early"),
        ("regularizer._target_=torch.nn.Dropout", "regularizer.meta.label=x", "augment.flip=true"),
    ],
)
def test_no_override_changes_what_a_label_promises(overrides):
    def list_settings(study, get_value):
        plain, overridden = (render(study, *each).groups for each in ((), overrides))
        return [
            {k: get_value(k, g.config) for k, g in each.items()} for each in (plain, overridden)
        ]

    promises = {"threshold_only": "p", "mask_only": "eta", "straight_through": "gradient"}
    getters = {
        "controls": lambda key, c: (
            *(c.split, c.regularizer.target, c.regularizer.meta.label),
            c.regularizer.arguments.get(promises.get(key.regularizer)),
        ),
        "table3": lambda key, c: c.regularizer.arguments["transform"],
        "figure5": lambda key, c: (key.variant and c.sites, c.split),
        "figure6": lambda key, c: key[2] and (*map(c.regularizer.arguments.get, ("tau", "eta")),),
        "table4": lambda key, c: (c.augment.flip, "paper" in key[1] and (c.regularizer, c.sites)),
    }
    for study, get_value in getters.items():
        plain, overridden = list_settings(study, get_value)
        assert plain.items() <= overridden.items(), study


def test_overrides_apply_elsewhere_and_are_stated():
    overrides = ("regularizer.p=0.1", "lr_drops=[0.5]")
    write_fake_record(list_configs("study=table2", *overrides)[0], 1.0)
    output = render("table2", *overrides)
    assert output.groups["nin", "spectral", ""].config.regularizer.arguments["p"] == 0.1
    assert output.tables[0].rows[-1][0] == "Spectral dropout, other settings"
    for path in write("study=table2", *overrides).paths + write("study=report", *overrides).paths:
        assert "regularizer.p=0.1" in path.read_text() and "0.5]" in path.read_text().replace(
            "\\", ""
        )


def test_caption_gives_true_seed_counts():
    configs = list_configs("study=figure6", "models=lenet")
    for config in configs:
        if config.seed == 0 or config.regularizer == configs[0].regularizer:
            write_fake_record(config, 10.0)
    assert (
        "seed 0 for 13 settings and seeds 0, 1, 2 for 1 setting" in render("figure6").conditions[0]
    )


def test_user_label_stays_text():
    label = r"=<b>5% $x_1$ | \oops{ & *a*"
    config = {"name": "=1+1", "_target_": "torch.nn.Dropout", "meta": {"label": label}}
    write_user_regularizer("odd", yaml.safe_dump(config))
    write_fake_record(list_configs("regularizers=[odd]")[0], 1.0)
    page = write("study=report", "also=[odd]").paths[1].read_text()
    assert r"=&lt;b&gt;5% $x_1$ | \oops{ &amp; *a*</td>" in page
    latex = (RESULTS / "paper/table2.tex").read_text()
    assert r"5\% \$x\_1\$ \textbar{} \textbackslash{}oops\{ \& {*}a{*} &" in latex
    assert "'=1+1" in {row["regularizer"] for row in read_csv(RESULTS / "paper/table2.csv")}


def test_unicode_compiles_in_pdflatex():
    label = "τ ≤ 1 − é 中 😀 \x07 [x] " + "".join(map(chr, range(32, 127)))
    write_user_regularizer(
        "odd", yaml.safe_dump({"_target_": "m.C", "meta": {"label": label.replace("$", "")}})
    )
    write_fake_record(list_configs("regularizers=[odd]")[0], 1.0)
    latex = write("study=table2", "also=[odd]").paths[2].read_text()
    assert latex.isascii() and r"\tau" in latex and r"\leq" in latex and "U+4E2D" in latex
    if not shutil.which("pdflatex"):
        pytest.skip("needs pdflatex")
    alphabet = "\n\n".join(escape_latex(chr(code)) for code in range(0x3000))
    preamble = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    Path("main.tex").write_text("\n".join([preamble, latex, alphabet, r"\end{document}"]))
    command = ["pdflatex", "-draftmode", "-interaction=nonstopmode", "-halt-on-error", "main.tex"]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    assert result.returncode == 0, result.stdout[-1000:]


def test_notebook_displays_the_figure_and_then_its_text():
    write_fake_record(list_configs(*COMPARE)[0], 1.0)
    with mock.patch("IPython.core.display_functions.display") as display:
        DisplayedOutput("compare", render("compare", "profile=short"))._ipython_display_()
    _, image, text = (call.args[0] for call in display.call_args_list)
    assert image["image/png"].startswith(b"\x89PNG") and "| No regularizer" in text["text/markdown"]


def test_rendering_imports_no_torch():
    code = "import sys, sd_repro; repr(sd_repro.show('table2')); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
