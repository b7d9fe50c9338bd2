"""Any sweep as a table and a plot, or as a DataFrame."""

import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import msgspec
from tabulate import tabulate

from ..config.schema import Tree
from ..config.trees import omit_keys
from ..storage.records import RunRecord
from ..studies.conditions import format_clipping
from ..studies.differences import INTERVAL_REMARK, Difference
from ..studies.groups import CsvRow, GroupKey, is_timed
from ..studies.output import MEAN_STD_REMARK, Output
from ..studies.plotting import BAR_REMARK
from ..studies.tables import Cell, Table, create_cell, join_columns, mark_best
from .sweep_plot import arrange_sweep
from .sweeps import (
    Experiment,
    Filters,
    get_settings,
    list_keys,
    list_varied_keys,
    load_experiments,
    match_baselines,
)

if TYPE_CHECKING:
    import pandas as pd

MAIN_SETTINGS = ("dataset", "model", "regularizer", "split", "epochs")
TASK_SETTINGS = ("dataset", "model", "split", "data")  # errors compete only if these are equal


def load_runs(directory: str | Path = "results/local") -> "pd.DataFrame":
    """A row for each run: its settings under dotted names, its results and its provenance.

    `error` is NaN unless the run finished. `seconds` is NaN if the run shared its device.
    """
    import pandas as pd

    return pd.DataFrame(
        get_settings(run.config) | _get_results(run) | {"current": seed not in group.stale_seeds}
        for _, group in load_experiments(Path(directory), {})
        for seed, run in group.runs.items()
    )


def summarize_sweep(
    directory: Path, filters: Filters, baseline: Filters, plot_key: str | None
) -> Output:
    """A row for each experiment, with the settings that varied and the mean over its seeds."""
    experiments = load_experiments(directory, filters)
    keys = list_varied_keys(experiments)
    experiments.sort(key=lambda e: [(isinstance(v := _get_value(e, k), str), v) for k in keys])
    columns: list[tuple[str, Sequence[Cell | str]]] = [
        *((key, [str(_get_value(each, key)) for each in experiments]) for key in keys),
        ("error (%)", _list_errors(experiments)),
        ("seeds", [str(len(each.group.errors)) for each in experiments]),
    ]
    settings = dict.fromkeys(list_keys(experiments))
    data = [
        settings
        | each.settings
        | omit_keys(each.group.create_mean_row(), "tuning", "missing_seeds")
        for each in experiments
    ]
    warnings = [each.group.list_remarks() for each in experiments]
    draw = arrange_sweep(experiments, keys, plot_key) if plot_key else None
    remarks = [MEAN_STD_REMARK, *([BAR_REMARK] if draw else [])]
    if baseline:
        matches = match_baselines(experiments, keys, baseline)
        comparisons = list(map(_compare, experiments, matches))
        columns.append(("difference", [each.cells[0] for each in comparisons]))
        columns.append(("95% interval", [each.cells[1] for each in comparisons]))
        data = [row | each.csv_row for row, each in zip(data, comparisons, strict=True)]
        warnings = [own + each.warnings for own, each in zip(warnings, comparisons, strict=True)]
        name = " ".join(f"{key}={','.join(map(str, values))}" for key, values in baseline.items())
        remarks += [f"The baseline is {name}.", INTERVAL_REMARK]
    if any(warnings):
        columns.append(("", list(map(", ".join, warnings))))
    table = join_columns(_format_shared(experiments[0], keys, filters), columns)
    groups = {GroupKey("", "", str(index)): each.group for index, each in enumerate(experiments)}
    return Output("Summary", groups, data, [table], draw, remarks)


class _Comparison(NamedTuple):
    cells: Sequence[Cell | str]  # the difference and its interval
    csv_row: CsvRow
    warnings: list[str]


def _compare(experiment: Experiment, match: Experiment | str) -> _Comparison:
    """`match` is the baseline, or why there is none."""
    if isinstance(match, str):
        return _Comparison(["", ""], {}, [match])
    if match is experiment:
        return _Comparison(["baseline", ""], {}, [])
    difference = Difference(experiment.group, match.group)
    is_partial = len(difference.values) < len(experiment.group.errors)
    warnings = [f"{len(difference.values)} paired"] if is_partial else []
    return _Comparison(difference.create_cells(), difference.create_csv_row(), warnings)


def format_text(table: Table) -> str:
    """For a terminal."""
    header, *rows = ([cell.text for cell in row] for row in table.list_cells())
    return f"{table.caption}\n\n{tabulate(rows, header, disable_numparse=True)}".lstrip()


def _get_value(experiment: Experiment, key: str) -> object:
    value = experiment.settings.get(key, "")
    return "unclipped" if value is None else value


def _list_errors(experiments: Sequence[Experiment]) -> list[Cell]:
    """The table has columns for what a footnote would say."""
    by_task: dict[object, dict[int, Cell]] = defaultdict(dict)
    for index, each in enumerate(experiments):
        by_task[each.get_values(TASK_SETTINGS)][index] = create_cell(each.group)._replace(note="")
    cells: dict[int, Cell] = {}
    for members in by_task.values():
        cells.update(zip(members, mark_best(list(members.values())), strict=True))
    return [cells[index] for index in range(len(experiments))]


def _format_shared(first: Experiment, varied_keys: Sequence[str], filters: Filters) -> str:
    keys = [key for key in dict.fromkeys([*MAIN_SETTINGS, *filters]) if key not in varied_keys]
    shared = [f"{key}={first.settings[key]}" for key in keys if first.settings.get(key) is not None]
    if "max_grad_norm" not in varied_keys and first.group.config.max_grad_norm is None:
        shared.append(f"({format_clipping(None)})")
    return " ".join(shared)


def _get_results(run: RunRecord) -> Tree:
    provenance = run.provenance
    return {
        "status": run.status,
        "error": run.error if run.status == "finished" else math.nan,
        f"{run.config.split}_error": run.error,
        "stochastic_error": run.stochastic_error,
        "seconds": sum(epoch.seconds for epoch in run.history) if is_timed(run) else math.nan,
        "data": provenance.data.fingerprint,
        "code": provenance.code,
        "precision": provenance.precision,
        "unofficial": provenance.data.unofficial,
        "name": run.name,
        "history": msgspec.to_builtins(list(run.history)),
    }
