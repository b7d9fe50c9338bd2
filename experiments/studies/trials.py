"""The tune study: search on a held-out 20%, and then retrain the best trials on everything."""

import itertools
import math
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from ..config.schema import Tree
from ..formatting import format_count
from ..tuning.search import Search
from ..tuning.selection import compute_expected_best, find_edges, list_mean_errors
from .factory import GroupFactory
from .groups import GroupKey, Groups, RunGroup
from .output import MEAN_STD_REMARK, Output, Study
from .plotting import arrange_panels, get_group_style
from .tables import Cell, Table, create_cell

if TYPE_CHECKING:
    from matplotlib.axes import Axes

HEADER = ("Regularizer", "Trial", "Settings", "Split", "Error (%)", "")
REMARKS = (
    "The lowest mean validation error wins, over the seeds that all trials of a search have.",
    "The figure shows the expected lowest validation error among n trials (Dodge et al., 2019). "
    "A trial that diverged or collapsed counts towards n, and is never the lowest.",
    MEAN_STD_REMARK,
)

Comparison = dict[str, list[RunGroup]]  # by regularizer: its trials, and then the retrained group


def _list_groups(factory: GroupFactory) -> Groups:
    """Trials come in order of index, so that an interrupted run leaves equal budgets."""
    trials, retrained = [], {}
    for search in factory.tuning.searches:
        dataset, model, name = search.options
        for index, trial in enumerate(search.trials):
            key = GroupKey(model, name, f"{dataset}, trial {index}")
            trials.append((index, key, RunGroup(trial.config, search.seeds, search=search)))
        group = factory.create_group(dataset, model, name)
        if search.choice or group.is_deferred:
            retrained[GroupKey(model, name, f"{dataset}, retrained")] = group
    return {key: group for _, key, group in sorted(trials, key=lambda each: each[0])} | retrained


def _format_settings(settings: Tree) -> str:
    values = {
        key.removeprefix("regularizer."): "+".join(value) if key == "position.at" else value
        for key, value in settings.items()
    }
    return " ".join(f"{key}={value}" for key, value in values.items())


def _get_search(groups: Sequence[RunGroup]) -> Search:
    assert groups[0].search
    return groups[0].search


def _list_warnings(comparison: Comparison) -> list[str]:
    searches = [_get_search(groups) for groups in comparison.values()]
    warnings, counts = [], {len(search.trials) for search in searches}
    if not all(search.is_complete for search in searches):
        done_count = min(search.count_complete_trials() for search in searches)
        hint = f" trials={done_count} chooses among those that all have." if done_count else ""
        warnings.append(f"nothing is chosen until every search is complete.{hint}")
    if len(counts) > 1:
        warnings.append(f"the searches are unequal, with {min(counts)} to {max(counts)} trials.")
    for search, groups in zip(searches, comparison.values(), strict=True):
        label = groups[0].config.regularizer.meta.label
        if search.is_complete and not search.choice:
            warnings.append(f"every trial of {label} diverged or collapsed, so nothing is chosen.")
        if search.choice and (
            edges := find_edges(search.choice.settings, [each.settings for each in search.trials])
        ):
            extremes = " and ".join(f"the {edge} {key}" for key, edge in edges.items())
            warnings.append(f"the best trial of {label} is at an edge of its search: {extremes}.")
        if groups[-1].tuning == "hand-edited":
            warnings.append(f"tuned.yaml keeps its hand-edited values for {label}.")
    return [f"{groups[0].heading}: {warning}" for warning in warnings]


def _list_trial_errors(groups: Sequence[RunGroup]) -> list[float]:
    return list_mean_errors([group.runs for group in groups if group.search and group.runs])


def _plot_expected_best(comparison: Comparison, axes: "Axes") -> None:
    for index, groups in enumerate(comparison.values()):
        errors, style = _list_trial_errors(groups), get_group_style(groups[0], index)
        if curve := compute_expected_best(errors):
            if failed_count := errors.count(math.inf):
                style["label"] += f" ({format_count(failed_count, 'trial')} failed)"
            axes.plot(range(1, len(curve) + 1), curve, marker=".", **style)
    axes.locator_params(axis="x", integer=True)
    axes.set(title=groups[0].heading, xlabel="Trials", ylabel="Expected best validation error (%)")
    axes.legend()


def _render(groups: Groups) -> Output:
    comparisons: dict[tuple[str, str], Comparison] = {}
    for key, group in groups.items():
        comparison = comparisons.setdefault((group.config.dataset.name, key.model), {})
        comparison.setdefault(key.regularizer, []).append(group)
    started, tables, data, remarks = [], [], [], []
    for comparison in comparisons.values():
        searches = [_get_search(each) for each in comparison.values()]
        is_complete = all(search.is_complete for search in searches)
        rows: list[list[Cell | str]] = []
        for search, members in zip(searches, comparison.values(), strict=True):
            best = search.choice.settings if search.choice and is_complete else None
            for index, (group, trial) in enumerate(itertools.zip_longest(members, search.trials)):
                settings = _format_settings(trial.settings) if trial else ""
                name, is_best = (
                    index if trial else "retrained",
                    bool(trial and trial.settings == best),
                )
                if trial or best:
                    row = {"trial": name, "settings": settings, "chosen": is_best}
                    data.append(group.create_mean_row() | row)
                    label = group.config.regularizer.meta.label
                    cell = create_cell(group)._replace(is_best=is_best)
                    mark = "best" if is_best else ""
                    if group.runs:
                        rows.append([label, str(name), settings, group.config.split, cell, mark])
        if any(trial.runs for search in searches for trial in search.trials):
            started.append(comparison)
            tables.append(Table(members[0].heading, HEADER, rows))
            remarks += _list_warnings(comparison)
    panels = [
        partial(_plot_expected_best, each)
        for each in started
        if any(compute_expected_best(_list_trial_errors(groups))[1:] for groups in each.values())
    ]
    draw = arrange_panels(itertools.batched(panels, 2), height=2.8)
    return Output("Tuning", groups, data, tables, draw, [*remarks, *REMARKS])


TUNE = Study(_list_groups, _render)
