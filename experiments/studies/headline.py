"""Tables II, IV and V at a glance, and spectral dropout's difference to dropout in each column."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from ..formatting import format_count
from .comparison import AS_IN_PAPER, create_column, create_label_column, list_grid, omit_duplicates
from .conditions import format_clipping
from .differences import INTERVAL_REMARK, Difference
from .factory import GroupFactory
from .groups import Groups
from .output import MEAN_STD_REMARK, Output, Study
from .paper import PAPER
from .plotting import (
    HOLLOW_REMARK,
    PAPER_STYLE,
    Style,
    arrange_panels,
    label_difference_axes,
    plot_difference,
)
from .tables import Cell, Table, create_paper_cell

if TYPE_CHECKING:
    from matplotlib.axes import Axes

DIFFERENCE_LABEL = "Spectral dropout − dropout (points of error; below 0 favours spectral dropout)"
ROW_STYLES: dict[str, Style] = {
    AS_IN_PAPER: {"color": "C0", "marker": "o"},
    "spectral": {"color": "C2", "marker": "s"},
}


def _list_groups(factory: GroupFactory) -> Groups:
    groups: Groups = {}
    own = factory.options.dataset
    for dataset in [own] if own else PAPER.errors:
        row = {"augment.flip": False} if dataset == "cifar10" else None
        groups |= list_grid(factory, dataset, dataset, row)
    return groups


def split_columns(groups: Groups) -> list[Groups]:
    """The groups of each network and data set."""
    columns: dict[tuple[str, str], Groups] = {}
    for key, group in groups.items():
        columns.setdefault((key.variant, key.model), {})[key] = group
    return list(columns.values())


def compare_with_dropout(column: Groups) -> dict[str, Difference]:
    """By spectral row, for those that share a seed with dropout."""
    named = {key.regularizer: group for key, group in column.items()}
    rows = [name for name in ROW_STYLES if name in named and "dropout" in named]
    differences = {name: Difference(named[name], named["dropout"]) for name in rows}
    return {name: each for name, each in differences.items() if each.is_run}


def _get_paper_difference(difference: Difference) -> float | None:
    spectral, dropout = (PAPER.get_error(g.config) for g in (difference.group, difference.baseline))
    return round(spectral - dropout, 2) if spectral and dropout else None


def _plot_differences(
    columns: Sequence[dict[str, Difference]], labels: dict[str, str], is_last: bool, axes: "Axes"
) -> None:
    firsts = [next(iter(column.values())) for column in columns]
    for y, (column, first) in enumerate(zip(columns, firsts, strict=True)):
        for name, difference in column.items():
            offset = (-0.17 if name == AS_IN_PAPER else 0.17) if len(column) > 1 else 0
            plot_difference(axes, y + offset, difference, label=labels[name], **ROW_STYLES[name])
        if (paper := _get_paper_difference(first)) is not None:
            axes.plot(paper, y, label="Reported in the paper", zorder=4, **PAPER_STYLE)
    label_difference_axes(axes, [first.group.config.model.meta.label for first in firsts])
    extent = max(map(abs, axes.get_xlim()))
    axes.set(xlim=(-extent, extent), xlabel=DIFFERENCE_LABEL if is_last else "")
    is_unofficial = any(first.group.is_unofficial for first in firsts)
    title = firsts[0].group.config.dataset.meta.label
    axes.set_title(f"{title} (unofficial data)" if is_unofficial else title, loc="left")


def _create_table(columns: Sequence[Groups], names: Sequence[str], labels: Sequence[str]) -> Table:
    """A row for each of `columns`, so that the table's width is the same for any number."""
    rows: list[list[Cell | str]] = []
    for column in columns:
        by_name = {key.regularizer: group.config for key, group in column.items()}
        errors = [PAPER.get_error(by_name[name]) if name in by_name else None for name in names]
        cells = [
            cell._replace(suffix=f" ({create_paper_cell(error).text})" if error else "")
            for cell, error in zip(create_column(column, names), errors, strict=True)
        ]
        first = next(iter(column.values()))
        rows.append([f"{first.heading}, {format_count(first.config.epochs, 'epoch')}", *cells])
    clipping = format_clipping(first.config.max_grad_norm)
    caption = f"{first.split_name.capitalize()} error (%), with the paper's in brackets; {clipping}"
    return Table(caption, ["Network and data", *labels], rows)


def _render(groups: Groups) -> Output:
    names = list(dict.fromkeys(key.regularizer for key in groups))
    groups = omit_duplicates(groups)
    columns = [c for c in split_columns(groups) if any(group.records for group in c.values())]
    _, labels = create_label_column({k: g for c in columns for k, g in c.items()} or groups, names)
    by_dataset: dict[str, list[dict[str, Difference]]] = {}
    data = []
    for column in columns:
        if differences := compare_with_dropout(column):
            by_dataset.setdefault(next(iter(column)).variant, []).append(differences)
        for key, group in column.items():
            row = {"as_in_paper": key.regularizer == AS_IN_PAPER}
            data.append(group.create_mean_row() | row | {"paper": PAPER.get_error(group.config)})
            if difference := differences.get(key.regularizer):
                data[-1] |= difference.create_csv_row()
                data[-1]["paper_difference"] = _get_paper_difference(difference)
    named_labels = dict(zip(names, labels, strict=True))
    rows = [
        [partial(_plot_differences, each, named_labels, index == len(by_dataset))]
        for index, each in enumerate(by_dataset.values(), start=1)
    ]
    draw = arrange_panels(rows, 0.95, [0.55 + 0.45 * len(each) for each in by_dataset.values()])
    tables = [_create_table(columns, names, labels)] if columns else []
    remarks = [MEAN_STD_REMARK, INTERVAL_REMARK, HOLLOW_REMARK]
    return Output("Spectral dropout against dropout", groups, data, tables, draw, remarks)


HEADLINE = Study(_list_groups, _render)
