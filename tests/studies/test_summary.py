"""sd-summary on fake records whose answers are known."""

import re
from dataclasses import replace
from pathlib import Path

import pytest
from fake_records import CHANCE_ERROR, compose_options, draw, read_csv, write_fake_record
from scipy import stats

from helpers import RESULTS
from sd_repro.experiments.cli.summary import run_summary
from sd_repro.experiments.errors import InputError
from sd_repro.experiments.report.summary import load_runs, summarize_sweep

ERRORS = {  # by regularizer and p, for each seed
    ("dropout", 0.1): [10.0, 14.0, 19.0],
    ("dropout", 0.5): [20.0, 21.0, 25.0],
    ("spectral", 0.1): [9.0, 13.5, 17.0],
    ("spectral", 0.5): [22.0, 22.5, 28.0],
    ("none", None): [30.0, 31.0, 35.0],
}


@pytest.fixture(scope="module")
def builder():
    return compose_options("epochs=1").builder


@pytest.fixture
def write_runs(builder):
    def write(regularizer, errors, row=None, **origin):
        config = builder.build_config("svhn", "lenet", regularizer, row=row)
        for seed, error in enumerate(errors):
            write_fake_record(replace(config, seed=seed), error, **origin)

    return write


@pytest.fixture
def sweep(write_runs):
    for (name, p), errors in ERRORS.items():
        write_runs(name, errors, {"regularizer.p": p} if p else {"lr": 0.06})


@pytest.fixture
def summarize(capsys):
    """The header and the rows that the command prints, without empty cells."""

    def run(*arguments):
        run_summary(arguments)
        header, _, *rows = capsys.readouterr().out.split("\n\n")[1].splitlines()
        return [re.split(r"\s{2,}", line.strip()) for line in (header, *rows)]

    return run


def test_experiments_are_told_apart(write_runs, summarize):
    write_runs("none", [1.0, CHANCE_ERROR])
    write_runs("none", [2.0], precision="bfloat16")
    write_runs("none", [3.0], fingerprint="copy")
    write_runs("none", [4.0], {"dataset.extra": False}, fingerprint="small")
    write_runs("none", [5.0], {"max_grad_norm": None, "weight_decay": 0}, concurrent_runs=2)
    header, *rows = summarize()
    keys = ["dataset.extra", "weight_decay", "max_grad_norm", "precision", "data"]
    assert header == [*keys, "error (%)", "seeds"]
    assert len({tuple(row[:5]) for row in rows}) == 5
    assert sorted(row[5:] for row in rows) == [
        ["1.00", "1", "1 collapsed"],
        *([f"{error}.00", "1"] for error in range(2, 6)),
    ]
    assert summarize("max_grad_norm=null")[1] == ["5.00", "1"]
    runs = load_runs(RESULTS)
    assert (runs.error.mean(), runs.test_error.max()) == (3, CHANCE_ERROR)
    assert runs.seconds.isna().sum() == 1 and runs.history[0][0]["seconds"] == 0.5


def test_default_recipe_shows_as_its_value(builder, write_runs, summarize):
    write_runs("none", [1.0])
    adamw = {"optimizer": builder.load_option("optimizer", "adamw"), "label_smoothing": 0.1}
    write_runs("none", [2.0], adamw)
    assert summarize("--baseline", "optimizer=sgd", "--baseline", "label_smoothing=0") == [
        ["optimizer", "lr", "label_smoothing", "error (%)", "seeds", "difference", "95% interval"],
        ["adamw", "0.001", "0.1", "2.00", "1", "+1.00"],
        ["sgd", "0.03", "0", "1.00", "1", "baseline"],
    ]


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        (["regularizer=spectral", "regularizer.p=1e-1"], ["13.17 ± 4.01"]),
        ([str(RESULTS), "regularizer.name=none,dropout", "seed=0"], ["10.00", "20.00", "30.00"]),
        (["position.at=[pool3]", "seed=range(2,3)", "regularizer.p=0.5"], ["25.00", "28.00"]),
        (["regularizer.p=null", "augment.flip=false"], ["32.00 ± 2.65"]),
    ],
)
def test_filters(sweep, summarize, filters, expected):
    assert [row[-2] for row in summarize(*filters)[1:]] == expected


def test_differences_match_a_paired_t_test(sweep, summarize):
    rows = summarize("--baseline", "regularizer=dropout", "--output", "out")
    assert rows[3][-1] == "choose one baseline by regularizer.p"
    for row in read_csv("out/summary.csv")[3:]:
        pair = [ERRORS[name, float(row["regularizer.p"])] for name in ("spectral", "dropout")]
        expected = stats.ttest_rel(*pair).confidence_interval()
        assert (float(row["low"]), float(row["high"])) == pytest.approx(expected)
    assert rows[5][-2:] == ["+2.17", f"{expected.low:+.2f} to {expected.high:+.2f}"]
    assert re.findall(r"\*\*(.*)\*\*", Path("out/summary.md").read_text()) == ["13.17 ± 4.01"]
    assert r"\label{tab:summary}" in Path("out/summary.tex").read_text()


def test_single_baseline_serves_every_rate_but_no_other_task(sweep, write_runs, summarize):
    write_runs("dropout", [5.0], {"split": "val"})
    rows = summarize("--baseline", "regularizer=none")
    assert rows[1][-2] == "-17.67" and rows[3][-1] == "no baseline has its other settings"


def test_failed_seed_is_marked_and_leaves_no_interval(write_runs, summarize):
    write_runs("none", [3.0, None, 5.0])
    write_runs("dropout", [1.0, 1.0, 2.0])
    _, dropout, none = summarize("--baseline", "regularizer=none", "--output", "out")
    assert dropout[-2:] == ["-2.50", "2 paired"] and none[-1] == "1 diverged"
    assert "ᵃ without the seeds that diverged" in Path("out/summary.md").read_text()


def test_plot_has_a_line_for_each_other_setting(sweep, summarize):
    [axes] = draw(summarize_sweep(RESULTS, {}, {}, "regularizer.p")).axes
    curves = {each.get_label(): each.lines[0].get_xydata() for each in axes.containers}
    assert list(curves) == ["dropout lr=0.03", "spectral lr=0.03"]
    assert curves["dropout lr=0.03"].ravel() == pytest.approx([0.1, 43 / 3, 0.5, 22])
    levels = [line.get_ydata()[0] for line in axes.lines if line.get_label() == "none lr=0.06"]
    assert levels == [32]
    summarize("--plot", "regularizer")
    suffixes = {path.suffix for path in (RESULTS / "summary").iterdir()}
    assert suffixes == {".md", ".csv", ".tex", ".png", ".pdf"}


def test_data_of_a_training_fraction_is_no_further_setting(write_runs, summarize):
    for fraction in (0.01, 0.1, 1):
        row = {"dataset.train_fraction": fraction}
        write_runs("none", [10 - fraction], row, fingerprint=str(fraction))
    header, first, *_ = summarize("--baseline", "dataset.train_fraction=1")
    assert header[:2] == ["dataset.train_fraction", "error (%)"] and first[-1] == "+0.99"
    [axes] = draw(summarize_sweep(RESULTS, {}, {}, "dataset.train_fraction")).axes
    assert (len(axes.containers), axes.get_xscale()) == (1, "log")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("nowhere", "no run records in nowhere"),
        ("regulariser=none", "'regulariser'; did you mean 'regularizer'"),
        ("regularizer=mine", "regularizer=mine; the runs have: .*dropout"),
        ("seed=7", "seed=7"),
        ("results/local dropout", "key=value.*'dropout'"),
        ("lr={a:1}", "key=value"),
        ("--baseline lr=9", "lr=9"),
        ("--plot epochs", "'epochs': it does not vary; these do: regularizer"),
        ("--plot zzz", "'zzz'; choose from: dataset"),
        ("--output file", "file is a file"),
    ],
)
def test_invalid_arguments(sweep, arguments, message):
    Path("file").touch()
    with pytest.raises(InputError, match=message):
        run_summary(arguments.split())


def test_crowded_plot_names_the_settings_to_filter(write_runs):
    for index in range(15):
        write_runs("none", [1.0], {"lr": 1 + index, "batch_size": 1 + index})
    with pytest.raises(InputError, match=r"15 lines.*batch_size"):
        run_summary(["--plot", "lr"])
