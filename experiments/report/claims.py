"""The paper's nine claims, each split into rows of one statistic and one threshold."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from operator import attrgetter
from typing import NamedTuple

from ..storage.records import RunRecord, SamplingValues, SpectrumValues
from ..studies.comparison import AS_IN_PAPER, COMBINED
from ..studies.differences import compute_differences
from ..studies.groups import GroupKey, Groups, RunGroup, is_timed, list_models
from ..studies.overhead import get_timings
from ..studies.paper import PAPER
from ..studies.position import split_positions
from ..studies.sparsity import select_thresholds
from ..studies.spectra import compute_retained_power
from .verdicts import ClaimRow, select_best_by_other_seeds

Rows = Iterator[ClaimRow]


class Claim(NamedTuple):
    text: str
    studies: tuple[str, ...]
    list_rows: Callable[[Groups], Rows]  # called with the groups of each study


def _get_tolerance(group: RunGroup) -> float:
    """The difference in points within which errors count as alike."""
    return 0.1 if group.config.dataset.name in ("mnist", "svhn") else 0.5


def _compare_errors(
    statistic: str,
    first: Sequence[RunGroup],
    second: Sequence[RunGroup],
    bounds: tuple[float, float] | None = None,
) -> ClaimRow:
    """The best error among `first`, less the best among `second`. Without `bounds`: above 0."""
    errors = (select_best_by_other_seeds([g.errors for g in groups]) for groups in (first, second))
    low, high = bounds or (0, math.inf)
    text, values = f"{second[0].title}: {statistic}", compute_differences(*errors)
    return ClaimRow(text, values, [*first, *second], low, high, is_strict=bounds is None)


def _compare_baselines(spectral_row: str, groups: Groups) -> Rows:
    for key, group in groups.items():
        if key.regularizer in ("none", "dropout", "dropconnect") and not key.variant:
            statistic = f"{group.config.regularizer.meta.label} − spectral dropout"
            if spectral := groups.get(GroupKey(key.model, spectral_row)):
                is_plain = spectral_row == AS_IN_PAPER or spectral.tuning == "tuned"
                statistic += "" if is_plain else f" ({spectral.tuning})"
                yield _compare_errors(statistic, [group], [spectral])
            else:  # the model is not tuned
                yield ClaimRow(f"{group.heading}: {statistic}", {}, [], low=0)


def compute_speedup(slow: RunRecord, fast: RunRecord) -> tuple[float, float]:
    """How many times more epochs, and seconds, `slow` takes to the higher final error."""
    target = max(slow.error or 0, fast.error or 0)
    epochs, seconds = [], []
    for history in (slow.history, fast.history):
        epochs.append(1 + [(epoch.eval_error or 0) <= target for epoch in history].index(True))
        seconds.append(sum(epoch.seconds for epoch in history[: epochs[-1]]))
    return epochs[0] / epochs[1], seconds[0] / seconds[1]


def _are_timings_comparable(*runs: RunRecord) -> bool:
    """Whether all ran unshared on one type of device, with the same execution settings."""
    get_settings = attrgetter("device", "threads", "precision", "compiled", "cuda_graphs")
    return all(map(is_timed, runs)) and len({get_settings(run.provenance) for run in runs}) == 1


def _compare_convergence(groups: Groups) -> Rows:
    for model in list_models(groups):
        slow, fast = (groups.get(GroupKey(model, name)) for name in ("dropout", "spectral"))
        if not slow or not fast:
            continue
        seeds = [seed for seed in slow.finished_runs if seed in fast.finished_runs]
        ratios = {seed: compute_speedup(slow.runs[seed], fast.runs[seed]) for seed in seeds}
        text, pair = f"{fast.title}: dropout / spectral dropout", [slow, fast]
        yield ClaimRow(f"{text}, in epochs", {s: r[0] for s, r in ratios.items()}, pair, low=1.5)
        if all(_are_timings_comparable(slow.runs[seed], fast.runs[seed]) for seed in seeds):
            yield ClaimRow(f"{text}, in seconds", {s: r[1] for s, r in ratios.items()}, pair)


def _compare_transforms(groups: Groups) -> Rows:
    by_name = {key.variant: [group] for key, group in groups.items()}
    tolerance = _get_tolerance(*by_name["hyper2d"])
    for first, second in itertools.combinations(("hyper1d", "spatial2d", "hyper2d"), 2):
        bounds = (-tolerance, tolerance)
        yield _compare_errors(f"{first} − {second}", by_name[first], by_name[second], bounds)
    for name in ("hyper1d", "spatial2d"):
        yield _compare_errors(f"{name} − hyper2d", by_name[name], by_name["hyper2d"])


def _compare_positions(groups: Groups) -> Rows:
    for model in list_models(groups):
        by_site, variants = split_positions(groups, model)
        scan = list(by_site.values())
        if len(scan) > 2:
            statistic = "the better end − the best intermediate position"
            yield _compare_errors(statistic, [scan[0], scan[-1]], scan[1:-1])
        if shortcut := variants.get("shortcut"):
            yield _compare_errors("the shortcut − the same unit's branch", [shortcut], scan[-1:])
        if several := variants.get("several"):
            bounds = (-math.inf, _get_tolerance(several))
            yield _compare_errors("the best single block − several", scan, [several], bounds)


def _compare_thresholds(groups: Groups) -> Rows:
    for model in list_models(groups):
        taus, etas = (select_thresholds(groups, model, kind) for kind in ("tau", "eta"))
        claimed = PAPER.best_eta.get(etas[1].config.model.name, PAPER.best_eta["lenet"])
        near = [group for eta, group in etas.items() if round(abs(eta - claimed), 6) <= 0.1]
        far = [group for eta, group in etas.items() if round(abs(eta - claimed), 6) > 0.1]
        yield _compare_errors(f"the best other eta − the best within 0.1 of {claimed}", far, near)
        statistic, bounds = "the best tau − the best eta", (-math.inf, _get_tolerance(near[0]))
        yield _compare_errors(statistic, [*taus.values()], [*etas.values()], bounds)


def _list_power_losses(groups: Groups) -> Rows:
    for group in groups.values():
        losses = {
            seed: 100 - float(compute_retained_power(spectrum, PAPER.power.pruned))
            for seed, spectrum in group.get_values(SpectrumValues).items()
        }
        statistic = f"{group.title}: power lost (%) with {PAPER.power.pruned}% pruned"
        yield ClaimRow(statistic, losses, [group], paper_value=str(PAPER.power.lost))


def _compare_sampling(groups: Groups) -> Rows:
    [group] = (group for key, group in groups.items() if key.regularizer == "spectral")
    by_seed = group.get_values(SamplingValues)
    variances = {seed: values.uncertainty for seed, values in by_seed.items()}
    ratios = {seed: v.wrong / v.right for seed, v in variances.items() if v.wrong and v.right}
    statistic = f"{group.title}: variance when wrong / when right"
    yield ClaimRow(statistic, ratios, [group], *PAPER.uncertainty_ratios)
    for statistic, index in (("one sample − the vote of all", 0), ("the mean − the vote", -1)):
        errors = {seed: values.sampled[index].error for seed, values in by_seed.items()}
        votes = {seed: values.sampled[-1].vote_error for seed, values in by_seed.items()}
        differences = compute_differences(errors, votes)
        yield ClaimRow(f"{group.title}: {statistic}", differences, [group], 0, is_strict=True)


def _compare_combination(groups: Groups) -> Rows:
    for key, combined in groups.items():
        if key.regularizer == "spectral_and_dropout" and key.variant in ("", COMBINED):
            dropout, spectral, as_in_paper = (
                groups.get(GroupKey(key.model, name))
                for name in ("dropout", "spectral", AS_IN_PAPER)
            )
            for group in filter(None, (dropout, spectral or as_in_paper)):
                statistic = f"{group.config.regularizer.meta.label} alone − both"
                yield _compare_errors(statistic, [group], [combined])


def _list_overheads(groups: Groups) -> Rows:
    for key, group in groups.items():
        for phase, timings in get_timings(group).items() if key.regularizer == "spectral" else ():
            percents = {seed: timing.percent for seed, timing in timings.items()}
            paper_value = f"{PAPER.compute_overhead('spectral', phase):.0f}"
            statistic = f"{group.heading}: {phase} time added (%)"
            yield ClaimRow(statistic, percents, [group], paper_value=paper_value)


CLAIMS = {
    "1a": Claim(
        "Spectral dropout, as in the paper, beats no regularizer, dropout and DropConnect",
        ("table2", "table4", "table5"),
        partial(_compare_baselines, AS_IN_PAPER),
    ),
    "1b": Claim(
        "Spectral dropout, tuned, beats no regularizer, dropout and DropConnect",
        ("table2", "table4", "table5"),
        partial(_compare_baselines, "spectral"),
    ),
    "2": Claim(
        "It converges about twice as fast as dropout", ("figure1", "figure7"), _compare_convergence
    ),
    "3": Claim(
        "The three transforms differ little, and hyper2d is best", ("table3",), _compare_transforms
    ),
    "4": Claim(
        "An intermediate position is best, the shortcut is worse, and several blocks add little",
        ("figure5",),
        _compare_positions,
    ),
    "5": Claim(
        "Pruning about 70% is best (ResNet: 60%), and a fixed tau does as well as a fixed eta",
        ("figure6",),
        _compare_thresholds,
    ),
    "6": Claim(
        "Pruning most of the coefficients costs little of the power",
        ("figure8",),
        _list_power_losses,
    ),
    "7": Claim(
        "Wrong predictions are 10 to 40 times as uncertain, samples help, and a vote beats a mean",
        ("table6",),
        _compare_sampling,
    ),
    "8": Claim(
        "It combines well with other regularizers", ("table4", "controls"), _compare_combination
    ),
    "9": Claim("It adds little time, in training and at test time", ("overhead",), _list_overheads),
}
