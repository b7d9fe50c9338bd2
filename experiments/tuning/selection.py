"""Comparing the trials of a search by their validation errors."""

import math
import statistics
from collections.abc import Collection, Mapping, Sequence

from ..config.schema import Tree
from ..storage.records import RunRecord


def compute_mean_error(runs: Mapping[int, RunRecord], seeds: Collection[int]) -> float:
    """The mean over `seeds`, or infinity if one of those runs diverged or collapsed."""
    errors = [runs[seed].error for seed in seeds if runs[seed].status == "finished"]
    if len(errors) < len(seeds):
        return math.inf
    return statistics.fmean(error for error in errors if error is not None)


def list_common_seeds(trial_runs: Sequence[Mapping[int, RunRecord]]) -> tuple[int, ...]:
    return tuple(sorted(set.intersection(*map(set, trial_runs)))) if trial_runs else ()


def list_mean_errors(trial_runs: Sequence[Mapping[int, RunRecord]]) -> list[float]:
    """Each trial's mean over the seeds that all trials have. Empty if they share none."""
    seeds = list_common_seeds(trial_runs)
    return [compute_mean_error(runs, seeds) for runs in trial_runs] if seeds else []


def select_best_trial(errors: Sequence[float]) -> int | None:
    """The first index of the lowest error. None if every trial failed."""
    lowest = min(errors, default=math.inf)
    return errors.index(lowest) if math.isfinite(lowest) else None


def find_edges(best: Tree, trials: Sequence[Tree]) -> dict[str, str]:
    """The numeric settings of `best` that are the "lowest" or "highest" among `trials`."""
    edges = {}
    for key, value in best.items():
        values = {trial[key] for trial in trials if type(trial.get(key)) in (int, float)}
        if len(values) > 1 and value in (min(values), max(values)):
            edges[key] = "lowest" if value == min(values) else "highest"
    return edges


def compute_expected_best(errors: Sequence[float]) -> list[float]:
    """The expected lowest of n errors drawn with replacement, for n = 1, ..., len(errors).

    See Dodge et al. (2019). A failed trial, whose error is infinite, uses up a draw. The
    expectation is conditional on at least one draw that did not fail.
    """
    finite, total = sorted(filter(math.isfinite, errors)), len(errors)
    curve = []
    for draw_count in range(1, total + 1) if finite else ():
        weights = [
            (1 - rank / total) ** draw_count - (1 - (rank + 1) / total) ** draw_count
            for rank in range(len(finite))
        ]
        curve.append(statistics.fmean(finite, weights))
    return curve
