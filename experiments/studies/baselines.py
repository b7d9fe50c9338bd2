"""The lines for no regularizer and dropout in Figures 5 and 6."""

from typing import TYPE_CHECKING

from .factory import GroupFactory
from .groups import GroupKey, Groups, RunGroup, select_model
from .plotting import get_group_style, plot_level

if TYPE_CHECKING:
    from matplotlib.axes import Axes

BASELINES = ("none", "dropout")
BASELINE_REMARK = "Horizontal lines are the mean errors with no regularizer and with dropout."


def list_baselines(factory: GroupFactory, use_choices: bool) -> Groups:
    return {
        GroupKey(model, name): factory.create_group(
            "cifar10", model, name, {"split": "val"}, use_choices=use_choices
        )
        for model in factory.list_models()
        for name in BASELINES
    }


def select_baselines(groups: Groups) -> list[RunGroup]:
    return [group for key, group in groups.items() if key.regularizer in BASELINES]


def plot_baselines(axes: "Axes", groups: Groups, model: str) -> None:
    for group in select_baselines(select_model(groups, model)):
        plot_level(axes, group, **get_group_style(group))
