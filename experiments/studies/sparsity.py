"""Figure 6: error by threshold."""

from functools import partial
from typing import TYPE_CHECKING

from .baselines import BASELINE_REMARK, list_baselines, plot_baselines, select_baselines
from .factory import GroupFactory
from .groups import GroupKey, Groups, RunGroup, list_models
from .output import Output, Study
from .paper import PAPER
from .plotting import BAR_REMARK, arrange_panels, plot_error_bars, set_log_scale

if TYPE_CHECKING:
    from matplotlib.axes import Axes

THRESHOLD_VALUES = {"tau": (0.03, 0.1, 0.3, 1.0, 3.0), "eta": (0.1, 0.2, 0.3, 0.4, 0.6, 0.8, 1.0)}


def select_thresholds(groups: Groups, model: str, kind: str) -> dict[float, RunGroup]:
    """A model's groups of Figure 6 by their `kind` of threshold, tau or eta."""
    return {x: groups[GroupKey(model, "spectral", f"{kind}={x}")] for x in THRESHOLD_VALUES[kind]}


def _list_groups(factory: GroupFactory) -> Groups:
    return {
        GroupKey(model, "spectral", f"{kind}={value}"): factory.create_group(
            "cifar10", model, "spectral", {"split": "val", f"regularizer.{kind}": value}
        )
        for model in factory.list_models()
        for kind, values in THRESHOLD_VALUES.items()
        for value in values
    } | list_baselines(factory, use_choices=True)


def _plot_thresholds(all_groups: Groups, model: str, kind: str, axes: "Axes") -> None:
    groups = select_thresholds(all_groups, model, kind)
    first = next(iter(groups.values()))
    errors = {x: group.errors.values() for x, group in groups.items()}
    plot_error_bars(axes, errors, color="C0", label="Spectral dropout")
    plot_baselines(axes, all_groups, model)
    set_log_scale(axes)
    if kind == "tau":
        axes.set_xscale("log")
        axes.minorticks_off()
    elif best_eta := PAPER.best_eta.get(first.config.model.name):
        axes.axvline(best_eta, color="black", linewidth=0.8, label="The paper's best eta")
    axes.set_xticks(list(groups), [f"{x:g}" for x in groups])
    axes.set(title=first.heading, xlabel=f"Fixed {kind}", ylabel="Validation error (%)")
    right_axes = axes.twinx()
    percents = {x: group.retained_percents.values() for x, group in groups.items()}
    style = {"color": "C2", "marker": "s", "markersize": 3, "linewidth": 0.8}
    plot_error_bars(right_axes, percents, label="Retained (right axis)", **style)
    right_axes.set_ylabel("Coefficients retained (%)", color="C2")
    right_axes.set_ylim(0, 105)
    right_axes.grid(False)
    right_axes.spines["right"].set_visible(True)


def _render(groups: Groups) -> Output:
    models = list_models(groups)
    data = [
        group.create_mean_row(values) | {"threshold": kind, "value": x, "score": score}
        for model in models
        for kind in THRESHOLD_VALUES
        for x, group in select_thresholds(groups, model, kind).items()
        for score, values in (("error", group.errors), ("retained", group.retained_percents))
    ]
    data += [group.create_mean_row() | {"score": "error"} for group in select_baselines(groups)]
    draw = arrange_panels(
        [
            partial(_plot_thresholds, groups, model, kind)
            for kind in THRESHOLD_VALUES
            if any(group.has_results for group in select_thresholds(groups, model, kind).values())
        ]
        for model in models
    )
    title = "Figure 6: error and the retained fraction across thresholds"
    remark = "Apart from the threshold, every run has its tuned settings, if there are any."
    return Output(title, groups, data, draw=draw, remarks=[remark, BAR_REMARK, BASELINE_REMARK])


FIGURE6 = Study(_list_groups, _render)
