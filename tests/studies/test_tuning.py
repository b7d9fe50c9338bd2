"""Search spaces, the selection of trials, and tuned.yaml."""

import itertools
import math
import shutil
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import yaml
from fake_records import (
    CHANCE_ERROR,
    USER_DIRECTORY,
    compose_options,
    list_configs,
    plan,
    render,
    write,
    write_fake_record,
    write_user_regularizer,
)
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import qmc

from helpers import RESULTS, ROOT
from sd_repro.experiments.errors import InputError
from sd_repro.experiments.tuning.selection import compute_expected_best
from sd_repro.experiments.tuning.spaces import propose_trials

TUNE = ("study=tune", "profile=short", "models=lenet", "seeds=[0]")
TUNED_PATH = RESULTS / "short/tuned.yaml"
COMPETITORS = ("none", "dropout", "dropconnect", "spectral")


def propose(regularizer, count, model="lenet"):
    config = compose_options().builder.build_config("mnist", model, regularizer)
    return propose_trials(config, count)


def write_trials(*overrides, get_error=lambda config: 20 + abs(math.log(config.lr / 0.03))):
    """By default trial 5, whose rate is the model's, is the best."""
    for config in list_configs(*TUNE, *overrides):
        if config.split == "val":
            write_fake_record(config, get_error(config))


def write_choices(text, path=TUNED_PATH):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def read_entries(path=TUNED_PATH):
    return yaml.safe_load(path.read_text())["cifar10"]["lenet"]["regularizers"]


def render_lenet(study, *overrides):
    groups = render(study, "profile=short", *overrides).groups
    return {k.regularizer: g for k, g in groups.items() if k.model == "lenet" and not k.variant}


@pytest.mark.parametrize("regularizer", COMPETITORS)
def test_larger_budget_reuses_earlier_trials(regularizer):
    trials = propose(regularizer, 40)
    assert all(propose(regularizer, count) == trials[:count] for count in (1, 8, 12, 16))
    assert len({str(trial) for trial in trials[:16]}) == 16


def test_trials_are_frozen():
    """These values are in the keys of published records."""
    assert [list(trial.values()) for trial in propose("spectral", 16)[::5]] == [
        [0.0092, 0.44, ["pool1"], 0.86, "hyper2d"],
        [0.03, 0.34, ["pool3"], 0.76, "spatial2d"],
        [0.011, 0.76, ["pool3"], 0.91, "hyper1d"],
        [0.082, 0.11, ["pool2"], 0.61, "spatial2d"],
    ]


@pytest.mark.parametrize("count", [8, 12, 16])
def test_trials_cover_the_space_better_than_random_ones(count):
    trials = propose("spectral", count)
    points = [[math.log(t["lr"]), t["regularizer.p"], t["regularizer.eta"]] for t in trials]
    points = qmc.scale(points, [math.log(0.005), 0.05, 0.2], [math.log(0.12), 0.8, 1], reverse=True)
    random_points = np.random.default_rng(0).random((200, count, 3))
    assert qmc.discrepancy(points) < np.quantile(list(map(qmc.discrepancy, random_points)), 0.05)
    for key in ("position.at", "regularizer.transform"):
        counts = Counter(str(trial[key]) for trial in trials)
        assert len(counts) == 3 and min(counts.values()) >= count // 4


def test_competitors_share_rates_probabilities_and_positions():
    none, *others = (propose(name, 16) for name in COMPETITORS)
    for trials, spectral_trial in zip(zip(none, *others, strict=True), others[-1], strict=True):
        assert all(trial.items() <= spectral_trial.items() for trial in trials)
    positions = {"+".join(trial["position.at"]) for trial in propose("dropout", 8, "nin")}
    assert positions == {"pool1+pool2", "pool1", "pool2", "relu8"}


def test_search_keeps_fixed_arguments():
    assert not any("regularizer.p" in trial for trial in propose("threshold_only", 8))
    assert not any("regularizer.eta" in trial for trial in propose("mask_only", 8))


def test_user_search_space():
    space = "{size: {low: 1, high: 4, integer: true}, p: {low: 1.0e-4, high: 0.1, log: true}, "
    space += "mode: [a, b], position: [relu4, [pool1, pool2]]}"
    text = f"{{_target_: m.C, size: 1, p: 0.1, mode: a, meta: {{search: {space}}}}}"
    write_user_regularizer("mine", text)
    trials = propose("mine", 16)
    assert Counter(trial["regularizer.size"] for trial in trials) == dict.fromkeys([1, 2, 3, 4], 4)
    assert Counter(trial["regularizer.mode"] for trial in trials) == {"a": 8, "b": 8}
    assert sum(trial["regularizer.p"] < math.sqrt(1e-4 * 0.1) for trial in trials) == 8
    assert {"+".join(trial["position.at"]) for trial in trials} == {"relu4", "pool1+pool2"}
    assert all(trial["lr"] == float(f"{trial['lr']:.2g}") for trial in trials)


def test_grid_replaces_an_inherited_space():
    grid = "{rates: [0.5, 1], values: [{p: 0.2}, {p: 0.4}]}"
    write_user_regularizer(
        "mine", f"{{defaults: [dropout, _self_], name: mine, meta: {{trials: {grid}}}}}"
    )
    expected = list(itertools.product([0.015, 0.03], [0.2, 0.4]))
    assert [tuple(trial.values()) for trial in propose("mine", 8)] == expected
    write_trials("regularizers=[dropout,mine]")
    assert (
        "the searches are unequal, with 4 to 8 trials"
        in write(*TUNE, "regularizers=[dropout,mine]").markdown
    )


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ("{q: [1]}", "meta.search.q of 'mine' is no argument"),
        ("{p: []}", "one or more"),
        ("{lr: [fast]}", "fast"),
        ("{p: {low: 0.5, high: 0.1}}", "low=0.5, high=0.1"),
        ("{p: {low: 0, high: 1, log: true}}", "0 < low"),
        ("{p: {low: 0, high: 1, lgo: true}}", "lgo"),
        ("{position: {low: 0, high: 1}}", "list of positions"),
    ],
)
def test_invalid_search_space(space, message):
    write_user_regularizer(
        "mine", f"{{_target_: torch.nn.Dropout, p: 0.1, meta: {{search: {space}}}}}"
    )
    with pytest.raises(InputError, match=message):
        propose("mine", 2)


@given(st.lists(st.sampled_from([1.0, 2.5, 4.0, 7.0, math.inf]), min_size=1, max_size=4))
def test_expected_best_matches_enumeration(errors):
    expected = []
    for count in range(1, len(errors) + 1):
        minima = [min(draw) for draw in itertools.product(errors, repeat=count)]
        expected += [np.mean([m for m in minima if m < math.inf])] if min(errors) < math.inf else []
    assert compute_expected_best(errors) == pytest.approx(expected)


def test_trials_train_in_one_round_in_order_of_index():
    study_plan = plan(*TUNE, "datasets=[mnist,cifar10]", "trials=3")
    configs = [task.config for task in study_plan.tasks]
    assert {config.split for config in configs} == {"val"}
    assert [
        (config.lr, config.dataset.name, config.regularizer.name) for config in configs
    ] == list(itertools.product([0.0092, 0.045, 0.1], ["mnist", "cifar10"], COMPETITORS))
    assert [task.config.split for task in study_plan.deferred] == ["test"] * 8


@pytest.mark.parametrize(("profile", "count"), [("paper", 16), ("short", 8), ("smoke", 2)])
def test_regularizers_and_profile_set_the_budget(profile, count):
    configs = list_configs(
        *TUNE, f"profile={profile}", "datasets=cifar10", "regularizers=[dropout,dropblock]"
    )
    assert Counter(c.regularizer.name for c in configs) == {"dropout": count, "dropblock": count}


def test_choices_come_from_validation_and_reach_other_studies():
    def get_error(config):
        if config.lr in (0.1, 0.067):  # the best on one seed, and a failure on the other
            return 1.0 if config.seed else {0.1: None, 0.067: CHANCE_ERROR}[config.lr]
        return 20 + abs(math.log(config.lr / 0.03))

    write_trials("seeds=[0,1]", get_error=get_error)
    for config in list_configs(*TUNE)[:4]:
        write_fake_record(replace(config, split="test"), 0.1)
    write(*TUNE, "seeds=[0,1]")
    entry = read_entries()["dropout"]
    assert entry.pop("search").items() >= {"trials": 8, "epochs": 21}.items()
    assert entry == {"lr": 0.03, "regularizer.p": 0.34, "position.at": ["pool3"]}
    assert not plan(*TUNE, "seeds=[0,1]").deferred

    groups = render_lenet("table4")
    assert [group.tuning for group in groups.values()] == [*["tuned"] * 3, "carried over", "tuned"]
    *_, as_in_paper, tuned = (group.config.regularizer.arguments for group in groups.values())
    assert (as_in_paper["p"], as_in_paper["eta"], as_in_paper["transform"]) == (0.2, 0.3, "hyper2d")
    assert (tuned["p"], tuned["eta"], tuned["transform"]) == (0.34, 0.76, "spatial2d")
    write_fake_record(groups["spectral"].config, 20.0)
    assert render("table4", "profile=short").tables[0].rows[-1][0] == "Spectral dropout, tuned"
    assert {group.tuning for group in render_lenet("table2").values()} == {"carried over"}
    controls = render_lenet("controls")
    threshold, mask = (controls[name] for name in ("threshold_only", "mask_only"))
    assert threshold.config.regularizer.arguments == as_in_paper | {"p": 0}
    assert threshold.fallback.config.regularizer.arguments == tuned | {"p": 0}
    assert mask.fallback.config.regularizer.arguments.items() >= {"p": 0.34, "eta": 1}.items()


def test_paper_row_takes_only_the_tuned_rate():
    settings = "{lr: 0.01, regularizer.tau: 0.5, regularizer.p: 0.6, position.at: [pool1]}"
    write_choices(f"mnist: {{lenet: {{regularizers: {{spectral: {settings}}}}}}}")
    config = render_lenet("table2")["spectral, as in the paper"].config
    assert config == compose_options("profile=short").builder.build_config(
        "mnist", "lenet", "spectral", row={"lr": 0.01}
    )


def test_saved_budget_is_rendered_and_never_shrinks_unasked():
    write_trials("trials=10", "datasets=mnist")
    write(*TUNE, "trials=10", "datasets=mnist")
    report = write("study=report", "profile=short").paths[0].read_text()
    assert report.count("| best ") == 4 and "LeNet on MNIST: nothing is chosen" not in report
    assert len(list_configs(*TUNE, "datasets=mnist")) == 4 * 10 + 4


def test_incomplete_search_chooses_nothing_and_names_the_equal_budget():
    for config in list_configs(*TUNE)[:14]:
        write_fake_record(config, 20.0)
    assert "trials=3 chooses among" in write(*TUNE).markdown
    assert not TUNED_PATH.exists()


def test_nothing_is_chosen_if_every_trial_fails():
    write_trials(get_error=lambda c: CHANCE_ERROR if c.regularizer.name == "dropout" else 20.0)
    markdown = write(*TUNE).markdown
    assert "every trial of Dropout diverged or collapsed, so nothing is chosen" in markdown
    assert set(read_entries()) == set(COMPETITORS) - {"dropout"}
    assert not plan(*TUNE).deferred


@pytest.mark.parametrize(("best_rate", "warning_count"), [(0.03, 0), (0.1, 4)])
def test_edge_warning(best_rate, warning_count):
    write_trials(get_error=lambda config: 20 + abs(config.lr - best_rate))
    markdown = write(*TUNE).markdown
    assert markdown.count("at an edge") == markdown.count("the highest lr") == warning_count


def test_rendering_does_not_save_choices():
    write_trials()
    assert write(*TUNE, "train=false").markdown.count("| best ") == 4
    assert not TUNED_PATH.exists()


def test_tuning_keeps_edits_and_comments():
    write_trials("trials=4")
    write(*TUNE, "trials=4")
    edited = TUNED_PATH.read_text().replace("regularizer.p: 0.06", "regularizer.p: 1e-1 # mine", 1)
    write_choices("# my notes\n" + edited)
    write_trials()
    assert "keeps its hand-edited values for Dropout" in write(*TUNE).markdown
    assert "# my notes" in TUNED_PATH.read_text() and " # mine" in TUNED_PATH.read_text()
    groups = render_lenet("table4")
    dropout, dropconnect = (groups[name] for name in ("dropout", "dropconnect"))
    assert (dropout.tuning, dropout.config.regularizer.arguments["p"]) == ("hand-edited", 0.1)
    assert (dropconnect.tuning, dropconnect.budget.trials) == ("tuned", 8)


@pytest.mark.parametrize(
    "text",
    [
        "# my notes",
        "# my notes\ncifar10: {lenet: {regularizers: {dropblock: {lr: 0.01}}}}",
        "# my notes\n{}",
    ],
)
def test_tuning_adds_to_a_hand_written_file(text):
    write_choices(text)
    write_trials("trials=2")
    write(*TUNE, "trials=2")
    assert TUNED_PATH.read_text().count("# my notes") == 1
    assert render_lenet("table4")["dropout"].tuning == "tuned"


def test_choices_of_release_0_3_0_are_told_from_edits():
    shutil.copytree(ROOT / "results/published/runs", RESULTS / "runs")
    original = (ROOT / "results/published/short-unclipped/tuned.yaml").read_text()
    edited = original.replace("regularizer.p: 0.5", "regularizer.p: 0.35")  # a trial that lost
    for name in ("short", "short-unclipped"):
        write_choices(edited, RESULTS / name / "tuned.yaml")
    unclipped, clipped = render_lenet("table4", "max_grad_norm=null"), render_lenet("table4")
    assert (unclipped["none"].tuning, unclipped["dropout"].tuning) == ("tuned", "hand-edited")
    assert clipped["none"].tuning == "chosen without clipping"
    write_fake_record(clipped["none"].config, 20.0)
    assert "tuned" not in render("table4", "profile=short").tables[0].rows[-1][0]
    write_trials("trials=2")
    write(*TUNE, "trials=2")
    assert read_entries()["dropout"] == {"lr": 0.03, "regularizer.p": 0.35}
    assert read_entries()["none"]["search"]["trials"] == 2


def test_default_choices_apply_where_the_directory_has_none():
    column = "{position: [%s], regularizers: {spectral: {lr: %s}}}"
    theirs = column % ("pool1", 0.5)
    write_choices(f"cifar10: {{lenet: {theirs}, nin: {theirs}}}", Path("their [choices]/t.yaml"))
    write_choices(f"cifar10: {{lenet: {column % ('pool2', 0.25)}}}")
    groups = render("overhead", "profile=short", "choices='their [choices]/t.yaml'").groups
    assert [
        (group.tuning, group.config.lr, *group.config.sites)
        for key, group in groups.items()
        if key.regularizer == "spectral"
    ] == [
        ("hand-edited", 0.25, "pool2"),
        ("default choices", 0.5, "pool1"),
        ("untuned", 0.1, "stage3.last.relu1"),
    ]
    assert groups["nin", "dropout", ""].config.sites == ("pool1", "pool2")


def test_runs_at_the_default_choices_of_release_0_3_0_stay_in_the_tables():
    shutil.copytree(ROOT / "results/published/runs", RESULTS / "runs")
    groups = render_lenet("table4", "max_grad_norm=null")
    for name in ("none", "dropout", "dropconnect", "spectral"):
        assert (groups[name].tuning, list(groups[name].runs)) == ("default choices", [0, 1, 2])


def test_default_choices_are_labelled_with_their_budget():
    write_trials("trials=2")
    write(*TUNE, "trials=2")
    overrides = [f"choices={TUNED_PATH}", "models=lenet", "seeds=[0]"]
    for config in list_configs("study=table2", *overrides):
        write_fake_record(config, 1.0)
    assert render("table2", *overrides).tables[0].list_footnotes() == [
        ("", "Each result: 1 seed, default choices from 2 trials of 21 epochs.")
    ]


@pytest.mark.parametrize("override", ["lr=0.5", "regularizer.eta=0.5", "position=early"])
def test_overridden_choice_is_labelled_untuned(override):
    assert render_lenet("figure1", override)["spectral"].tuning == "untuned"


@pytest.mark.parametrize(
    "beside", ["regularizer.beside.p: 1e-1", "regularizer: {beside: {p: 0.1}}"]
)
def test_exponents_and_nested_keys_are_read(beside):
    entry = f"spectral_and_dropout: {{lr: 1e-2, {beside}}}"
    write_choices(f"cifar10: {{lenet: {{regularizers: {{{entry}}}}}}}")
    config = render_lenet("controls")["spectral_and_dropout"].fallback.config
    assert (config.lr, config.regularizer.arguments["beside"]["p"]) == (0.01, 0.1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("cifar10: {LeNet: {position: [pool1]}}", "'LeNet'.*did you mean 'lenet'"),
        ("CIFAR-10: {lenet: {position: [pool1]}}", "'CIFAR-10'"),
        ("cifar10: {lenet: {regularizers: {dropuot: {lr: 1}}}}", "'dropuot'"),
        ("cifar10: {lenet: {regulariser: {}}}", "regulariser"),
        ("cifar10: {lenet: {position: pool1}}", "position"),
        ("cifar10: {lenet: {regularizers: {dropout: {p: 0.2}}}}", "'p'.*regularizer.p"),
        ("cifar10: {lenet: {regularizers: {dropout: {regularizer.q: 1}}}}", "regularizer.q"),
        ("cifar10: {lenet: {regularizers: {dropout: {lr: fast}}}}", "a number, got 'fast'"),
        ("cifar10: {lenet: {regularizers: {dropout: {position.at: 3}}}}", "position.at"),
        ("cifar10: {lenet: {regularizers: {dropout: 0.1}}}", "cifar10.lenet"),
        ("cifar10: {lenet: {position: [pool1", "line 1"),
        ("[cifar10]", "array"),
    ],
)
def test_invalid_choices_are_named_with_their_file(text, message):
    write_choices(text)
    with pytest.raises(InputError, match=message) as error:
        plan("profile=short")
    assert "short/tuned.yaml" in str(error.value)


def test_choices_for_an_absent_config_directory_are_kept(caplog):
    write_user_regularizer("dropuot", "{_target_: torch.nn.Dropout, p: 0.1}")
    write_choices(
        "cifar10: {lenet: {position: [pool3], regularizers: {dropout2: {regularizer.q: 1}}}}"
    )
    write_trials("trials=2", "regularizers=[dropuot]")
    write(*TUNE, "trials=2", "regularizers=[dropuot]")
    shutil.rmtree(USER_DIRECTORY)
    write_trials("trials=2")
    write(*TUNE, "trials=2")
    assert set(read_entries()) == {"dropout2", "dropuot", *COMPETITORS}
    assert "'dropout2'" in caplog.text and "dropuot" not in caplog.text
