"""Figures 1 and 7: error by epoch."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING

from ..tuning.search import MODELS, list_regularizers
from .factory import GroupFactory
from .groups import GroupKey, Groups, RunGroup, is_timed, list_models, select_model
from .output import Output, Study
from .paper import PAPER
from .plotting import (
    BAND_REMARK,
    PAPER_STYLE,
    arrange_panels,
    get_group_style,
    plot_mean_band,
    set_log_scale,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

AXIS_LABELS = {  # by field of EpochMetrics
    "train_error": "Training error (%)",
    "eval_error": "{split} error (%)",
    "eval_top5": "{split} top-5 error (%)",
}
LEARNING_CURVES = ("train_error", "eval_error")
CURVE_REMARK = f"{BAND_REMARK} Errors are on logarithmic axes."


def _list_groups(dataset: str, models: Sequence[str], factory: GroupFactory) -> Groups:
    return {
        GroupKey(model, name): factory.create_paper_group(dataset, model, name)
        for model in factory.list_models(models)
        for name in list_regularizers(factory.options, ("none", "dropout", "spectral"))
    }


def _plot_metric(groups: Sequence[RunGroup], metric: str, axes: "Axes") -> None:
    has_paper_errors = False
    for index, group in enumerate(groups):
        runs, epochs = group.finished_runs.values(), range(1, group.config.epochs + 1)
        curves = [[getattr(epoch, metric) for epoch in run.history] for run in runs]
        style = get_group_style(group, index) | {"marker": "o" if len(epochs) == 1 else None}
        plot_mean_band(axes, epochs, curves, linewidth=1.4 if len(epochs) < 50 else 1, **style)
        if curves and metric == "eval_error" and (error := PAPER.get_error(group.config)):
            [star] = axes.plot(1.04 * len(epochs), error, **PAPER_STYLE)
            star.set(color=style["color"])
            has_paper_errors = True
    if has_paper_errors:
        axes.plot([], [], label="The paper's final error", **PAPER_STYLE)
    axes.locator_params(axis="x", integer=True)
    set_log_scale(axes)
    title = max((group.title for group in groups), key=len)
    ylabel = AXIS_LABELS[metric].format(split=groups[0].split_name.capitalize())
    axes.set(title=title, xlabel="Epoch", ylabel=ylabel)


def arrange_curves(groups: Groups, metrics: Sequence[str]) -> "Callable[[Figure], None] | None":
    """A row for each network that has results, and a panel for each metric."""
    members = (list(select_model(groups, model).values()) for model in list_models(groups))
    return arrange_panels(
        [partial(_plot_metric, each, metric) for metric in metrics]
        for each in members
        if any(group.has_results for group in each)
    )


def _render(title: str, metrics: Sequence[str], groups: Groups) -> Output:
    data = [
        description
        | {"seed": seed, "epoch": number}
        | asdict(epoch)
        | {"seconds": epoch.seconds if is_timed(run) else None, "status": run.status}
        for group in groups.values()
        for description in [group.create_csv_row()]
        for seed, run in group.runs.items()
        for number, epoch in enumerate(run.history, start=1)
    ]
    return Output(title, groups, data, draw=arrange_curves(groups, metrics), remarks=[CURVE_REMARK])


FIGURE1 = Study(
    partial(_list_groups, "mnist", ["lenet"]),
    partial(_render, "Figure 1: error by epoch", LEARNING_CURVES),
)
FIGURE7 = Study(
    partial(_list_groups, "cifar10", MODELS),
    partial(_render, "Figure 7: top-1 and top-5 error by epoch", ["eval_error", "eval_top5"]),
)
