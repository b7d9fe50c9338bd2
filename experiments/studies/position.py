"""Figure 5: error by the position of the layer."""

import statistics
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from ..config.schema import RunConfig
from .baselines import BASELINE_REMARK, BASELINES, list_baselines, plot_baselines
from .factory import GroupFactory
from .groups import GroupKey, Groups, RunGroup, list_models, select_model
from .output import Output, Study
from .paper import PAPER
from .plotting import BAR_REMARK, arrange_panels, plot_error_bars

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def split_positions(groups: Groups, model: str) -> tuple[dict[str, RunGroup], dict[str, RunGroup]]:
    """A model's single sites in order of depth, and its variants, each by name."""
    members = select_model(groups, model).items()
    named = {key.variant: group for key, group in members if key.regularizer not in BASELINES}
    variants = {name: g for name, g in named.items() if name in g.config.model.meta.variants}
    return {name: group for name, group in named.items() if name not in variants}, variants


def _list_positions(config: RunConfig) -> dict[str, list[str]]:
    meta, depth = config.model.meta, config.model.arguments.get("depth", 0)
    absent_units = {unit for unit, least_depth in meta.least_depth.items() if depth < least_depth}
    sites = [site for site in meta.scan or config.sites if not absent_units & set(site.split("."))]
    return {site: [site] for site in sites} | meta.variants


def _list_groups(factory: GroupFactory) -> Groups:
    groups = {}
    for model in factory.list_models():
        config = factory.create_group("cifar10", model, "spectral", use_choices=False).config
        for name, sites in _list_positions(config).items():
            groups[GroupKey(model, "spectral", name)] = factory.create_group(
                "cifar10",
                model,
                "spectral",
                {"split": "val", "position.at": sites},
                use_choices=False,
            )
    return groups | list_baselines(factory, use_choices=False)


def _plot_positions(all_groups: Groups, model: str, axes: "Axes") -> None:
    scan, variants = split_positions(all_groups, model)
    groups = scan | variants
    errors = {x: list(group.errors.values()) for x, group in enumerate(groups.values())}
    scan_errors = {x: values for x, values in errors.items() if x < len(scan)}
    variant_errors = {x: values for x, values in errors.items() if x >= len(scan)}
    plot_error_bars(axes, scan_errors, linestyle="none", color="C0", label="One position")
    plot_error_bars(
        axes, variant_errors, linestyle="none", marker="s", color="C2", label="Variants"
    )
    means = {x: statistics.fmean(values) for x, values in scan_errors.items() if values}
    if len(means) > 2:
        fit = np.polynomial.Polynomial.fit(list(means), list(means.values()), 2)
        axes.plot(*fit.linspace(), color="C0", linewidth=1, label="Quadratic fit")
    plot_baselines(axes, all_groups, model)
    first = next(iter(groups.values()))
    if (site := PAPER.best_sites.get(first.config.model.name)) in scan:
        x = list(scan).index(site)
        axes.axvline(x, color="black", linewidth=0.8, label="The paper's best position")
    axes.set_xticks(list(errors), list(groups))
    for label in axes.get_xticklabels() if sum(map(len, groups)) > 70 else ():
        label.set(rotation=30, ha="right", rotation_mode="anchor")
    axes.set_xlim(-0.5, len(groups) - 0.5)
    axes.set(title=first.heading, xlabel="Position", ylabel="Validation error (%)")


def _render(groups: Groups) -> Output:
    data = [
        group.create_mean_row() | {"position": key.variant, "sites": " ".join(group.config.sites)}
        for key, group in groups.items()
    ]
    models = list_models({k: g for k, g in groups.items() if k.variant and g.has_results})
    draw = arrange_panels([partial(_plot_positions, groups, model)] for model in models)
    remarks = [
        "Apart from the position, every run has its default settings.",
        BAR_REMARK,
        BASELINE_REMARK,
    ]
    return Output("Figure 5: error by position", groups, data, draw=draw, remarks=remarks)


FIGURE5 = Study(_list_groups, _render)
