"""Does another reading of the paper rescue its result? Each is tried beside dropout."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING

from ..config.schema import Tree
from .comparison import format_caption
from .differences import INTERVAL_REMARK, Difference, format_tally
from .factory import GroupFactory
from .groups import GroupKey, Groups
from .output import MEAN_STD_REMARK, Output, Study
from .paper import PAPER
from .plotting import (
    HOLLOW_REMARK,
    PAPER_STYLE,
    arrange_panels,
    label_difference_axes,
    plot_difference,
)
from .tables import Cell, Table, create_cell, mark_best

if TYPE_CHECKING:
    from matplotlib.axes import Axes

HEADER = ("Reading", "Spectral dropout", "Dropout", "Difference", "95% interval")
OUR_READING = "Our reading"


@dataclass(frozen=True)
class Reading:
    layer: Tree = field(default_factory=dict)  # settings of spectral dropout alone
    shared: Tree = field(default_factory=dict)  # settings of both runs
    stochastic: tuple[str, ...] = ()  # the regularizers that stay on for the evaluation
    model: str | None = None
    optimizer: str | None = None


READINGS = {
    OUR_READING: Reading(),
    "A signed threshold": Reading({"regularizer.signed": True}),
    "No rescaling by 1 − p": Reading({"regularizer.rescale": "never"}),
    "A straight-through gradient": Reading({"regularizer.gradient": "straight_through"}),
    "One stochastic pass": Reading(stochastic=("spectral", "dropout")),
    "One stochastic pass, spectral dropout only": Reading(stochastic=("spectral",)),
    "Flips": Reading(shared={"augment.flip": True}),
    "MatConvNet's LeNet and recipe": Reading(
        shared={"dataset.recipe": "zca_unscaled", "weight_decay": 1e-4, "max_grad_norm": None},
        model="matconvnet_lenet",
        optimizer="matconvnet",
    ),
    "No whitening": Reading(shared={"dataset.recipe": "mean"}),
    "No gradient clipping": Reading(shared={"max_grad_norm": None}),
}


def _list_groups(factory: GroupFactory) -> Groups:
    groups: Groups = {}
    [own_model] = factory.list_models(["lenet"])
    for label, reading in READINGS.items():
        if reading.model and own_model != "lenet":
            continue
        model, shared = reading.model or own_model, reading.shared | {"split": "val"}
        if reading.optimizer:
            shared["optimizer"] = factory.options.builder.load_option(
                "optimizer", reading.optimizer
            )
        for name, row in (("spectral", shared | reading.layer), ("dropout", shared)):
            if reading.model:  # the profile and the choices hold these under the name of LeNet
                ours = groups[GroupKey(own_model, name, OUR_READING)].config
                row = row | {
                    "epochs": ours.epochs,
                    "regularizer.p": ours.regularizer.arguments["p"],
                    "position.at": list(ours.sites),
                }
            group = factory.create_paper_group("cifar10", model, name, row)
            group = replace(group, fallback=None, is_stochastic=name in reading.stochastic)
            groups[GroupKey(model, name, label)] = group
    return groups


def _plot_differences(differences: dict[str, Difference], axes: "Axes") -> None:
    for y, difference in enumerate(differences.values()):
        plot_difference(axes, y, difference, color="C0", marker="o", label="Ours, on validation")
    config = next(iter(differences.values())).group.config
    if errors := PAPER.errors.get(config.dataset.name, {}).get(config.model.name):
        paper = errors["spectral"] - errors["dropout"]
        axes.axvline(paper, color="black", linestyle="dashed", linewidth=0.8)
        axes.plot(paper, -0.5, clip_on=False, label="Reported in the paper, on test", **PAPER_STYLE)
    label_difference_axes(axes, list(differences))
    axes.set_xlabel("Spectral dropout − dropout (points of error)")


def _render(groups: Groups) -> Output:
    differences = {
        key.variant: Difference(group, groups[key._replace(regularizer="dropout")])
        for key, group in groups.items()
        if key.regularizer == "spectral"
    }
    rows: list[list[Cell | str]] = []
    data = []
    for label, each in differences.items():
        errors = mark_best([create_cell(each.group), create_cell(each.baseline)])
        rows.append([label, *errors, *each.create_cells()])
        data.append(each.group.create_mean_row() | {"reading": label} | each.create_csv_row())
        data.append(each.baseline.create_mean_row() | {"reading": label})
    table = Table(format_caption(next(iter(groups.values()))), HEADER, rows)
    paired = {label: each for label, each in differences.items() if each.is_run}
    panels = [partial(_plot_differences, paired)] if paired else []
    remarks = [f"Here {format_tally(list(paired.values()), 'reading')}"] if paired else []
    remarks += [
        "Each reading changes what it names, and keeps the learning rates of ours. "
        "MatConvNet's LeNet has its own rates, unscaled inputs and no clipping.",
        MEAN_STD_REMARK,
        INTERVAL_REMARK,
        HOLLOW_REMARK,
    ]
    title = "Readings: does another reading of the paper rescue its result?"
    draw = arrange_panels([panels], 0.6 + 0.26 * len(paired))
    return Output(title, groups, data, [table], draw, remarks)


READINGS_STUDY = Study(_list_groups, _render)
