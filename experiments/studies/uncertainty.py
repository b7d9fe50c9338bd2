"""Table VI and Figure 4: sampling at test time."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING

from ..config.tasks import Measurement
from ..storage.records import SamplingValues, Scores, Uncertainty
from .factory import GroupFactory
from .groups import CsvRow, GroupKey, Groups, RunGroup
from .output import MEAN_STD_REMARK, Output, Study
from .paper import PAPER
from .plotting import BAR_REMARK, arrange_panels, compute_mean_std, plot_error_bars
from .tables import Cell, Table, create_cell, create_paper_cell, join_columns, mark_best

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_CLASS_LABELS = 20
SCORE_COLUMNS = {  # the heading and the digits of each field of SampledScores
    "vote_error": ("Vote", 2),
    "error": ("Mean", 2),
    "nll": ("NLL", 3),
    "brier": ("Brier", 3),
    "ece": ("ECE (%)", 2),
}


def _list_groups(regularizers: Sequence[str], factory: GroupFactory) -> Groups:
    [model] = factory.list_models(["nin"])
    measurement = Measurement("sampling", factory.options.profile.samples)
    return {
        GroupKey(model, name): factory.create_paper_group(
            "cifar10", model, name, measurement=measurement
        )
        for name in regularizers
    }


def _collect_scores(group: RunGroup) -> dict[int | None, dict[int, Scores]]:
    """By sample count and seed. None is the deterministic pass."""
    scores: dict[int | None, dict[int, Scores]] = {None: {}}
    for seed, values in group.get_values(SamplingValues).items():
        scores[None][seed] = values.deterministic
        for sampled in values.sampled:
            scores.setdefault(sampled.samples, {})[seed] = sampled
    return scores


def _create_table(group: RunGroup) -> tuple[Table, list[CsvRow]]:
    config, by_count, data = group.config, _collect_scores(group), []
    labels = [str(count or "deterministic") for count in by_count]
    columns: list[tuple[str, Sequence[Cell | str]]] = [("Samples", labels)]
    for name, (heading, digits) in SCORE_COLUMNS.items():
        cells = []
        for label, scores in zip(labels, by_count.values(), strict=True):
            values = {seed: getattr(s, name) for seed, s in scores.items() if hasattr(s, name)}
            data.append(group.create_mean_row(values) | {"samples": label, "score": name})
            is_defined = values or not scores  # a deterministic pass has no vote
            cells.append(create_cell(group, values.values(), digits) if is_defined else Cell(""))
        columns.append((heading, mark_best(cells)))
    names = (config.dataset.name, config.model.name, config.regularizer.name, config.split)
    if names == ("cifar10", "nin", "spectral", "test"):
        errors = (PAPER.samples.get(count or 0) for count in by_count)
        columns.append(("Paper", mark_best(list(map(create_paper_cell, errors)))))
    is_dropout = config.regularizer.name == "dropout"
    method = "Monte Carlo dropout" if is_dropout else config.regularizer.meta.label
    return join_columns(f"{method}, {group.heading}", columns), data


def _render_scores(groups: Groups) -> Output:
    results = [_create_table(group) for group in groups.values() if group.records]
    tables, rows = [table for table, _ in results], [row for _, data in results for row in data]
    remarks = [
        "Vote and Mean are the errors (%) of the majority vote and of the mean prediction.",
        MEAN_STD_REMARK,
    ]
    return Output("Table VI: sampling at test time", groups, rows, tables, remarks=remarks)


def _label_classes(axes: "Axes", classes: Sequence[str]) -> None:
    step = -(-len(classes) // MAX_CLASS_LABELS)
    ticks = range(0, len(classes), step)
    axes.set_xticks(ticks, classes[::step], rotation=45, ha="right", rotation_mode="anchor")
    axes.set_xlabel("True class")


def _plot_variances(title: str, by_class: dict[str, list[Uncertainty]], axes: "Axes") -> None:
    for offset, kind, hatch in ((-0.2, "right", ""), (0.2, "wrong", "///")):
        variances = ([getattr(each, kind) for each in seeds] for seeds in by_class.values())
        defined = ([each for each in values if each is not None] for values in variances)
        mean, std = zip(*map(compute_mean_std, defined), strict=True)
        x, label = [i + offset for i in range(len(mean))], f"{kind.capitalize()} predictions"
        axes.bar(x, mean, 0.4, yerr=std, capsize=1.5, label=label, hatch=hatch)
    _label_classes(axes, list(by_class))
    axes.set(title=title, ylabel="Mean variance (Eq. 26)")


def _plot_ratios(ratios: dict[str, list[float]], axes: "Axes") -> None:
    plot_error_bars(axes, dict(enumerate(ratios.values())), color="C2", linestyle="none")
    axes.axhspan(*PAPER.uncertainty_ratios, color="0.85", zorder=0, label="The paper's range")
    _label_classes(axes, list(ratios))
    axes.set(ylabel="Ratio of wrong to right", ylim=(0, None))


def _render_variances(groups: Groups) -> Output:
    [group] = groups.values()
    classes = next((record.provenance.data.classes for record in group.records.values()), ())
    by_class: dict[str, list[Uncertainty]] = {}
    data = []
    for seed, values in group.get_values(SamplingValues).items():
        for name, uncertainty in zip(classes, values.by_class, strict=False):
            by_class.setdefault(name, []).append(uncertainty)
            data.append(
                group.create_csv_row() | {"seed": seed, "class": name} | asdict(uncertainty)
            )
    ratios = {
        name: [each.wrong / each.right for each in seeds if each.wrong and each.right]
        for name, seeds in by_class.items()
    }
    panels = [partial(_plot_variances, group.title, by_class)] if by_class else []
    panels += [partial(_plot_ratios, ratios)] if any(ratios.values()) else []
    assert group.measurement
    remarks = [f"Each image is sampled {group.measurement.size:,} times.", BAR_REMARK]
    title = "Figure 4: the uncertainty of right and wrong predictions"
    return Output(title, groups, data, draw=arrange_panels([panels], 2.8), remarks=remarks)


TABLE6 = Study(partial(_list_groups, ["spectral", "dropout"]), _render_scores)
FIGURE4 = Study(partial(_list_groups, ["spectral"]), _render_variances)
