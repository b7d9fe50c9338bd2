"""Figure 8: the power that pruning retains, for each transform and site."""

import statistics
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..config.tasks import Measurement
from ..storage.records import BY_SITE_IMAGE_COUNT, SpectrumValues
from .factory import GroupFactory
from .groups import CsvRow, GroupKey, Groups, RunGroup
from .output import Output, Study
from .paper import PAPER
from .plotting import BAND_REMARK, PAPER_STYLE, Panel, arrange_panels, plot_mean_band

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SPECTRUM = Measurement("spectrum", 1000)
PRUNED_PERCENTS = np.arange(101)

SiteCurves = dict[str, dict[int, NDArray[Any]]]  # by site and seed, in percent


def compute_retained_power(spectrum: SpectrumValues, pruned_percent: ArrayLike) -> Any:
    """In percent, with `pruned_percent` of the coefficients pruned."""
    fraction = 1 - np.asarray(pruned_percent) / 100
    return 100 * np.interp(fraction, spectrum.share[::-1], spectrum.power[::-1])


def compute_noise_power(pruned_percent: float) -> float:
    """Likewise for Gaussian white noise, which every orthonormal transform leaves white."""
    if pruned_percent == 100:
        return 0
    normal = statistics.NormalDist()
    threshold = normal.inv_cdf(0.5 + pruned_percent / 200)
    return 100 - pruned_percent + 200 * threshold * normal.pdf(threshold)


def _collect_curves(group: RunGroup) -> dict[str, SiteCurves]:
    """By transform. A record of release 0.3.0 has only the layer's own transform and site."""
    curves: dict[str, SiteCurves] = {}
    own_transform = str(group.config.regularizer.arguments["transform"])
    for seed, values in group.get_values(SpectrumValues).items():
        own = {own_transform: compute_retained_power(values, PRUNED_PERCENTS) / 100}
        for site, powers in (values.by_site or {group.config.sites[0]: own}).items():
            for transform, power in powers.items():
                curves.setdefault(transform, {}).setdefault(site, {})[seed] = 100 * np.array(power)
    return curves


def _list_groups(factory: GroupFactory) -> Groups:
    return {
        GroupKey(model, "spectral"): factory.create_paper_group(
            "cifar10", model, "spectral", measurement=SPECTRUM
        )
        for model in factory.list_models()
    }


def _plot_thresholds(group: RunGroup, axes: "Axes") -> None:
    spectra = list(group.get_values(SpectrumValues).values())
    taus = np.linspace(0, max(each.thresholds[-2] for each in spectra), 100)
    power = [100 * np.interp(taus, each.thresholds, each.power) for each in spectra]
    coefficients = [100 * np.interp(taus, each.thresholds, each.share) for each in spectra]
    plot_mean_band(axes, taus, power, label="Power", color="C0")
    plot_mean_band(axes, taus, coefficients, label="Coefficients", color="C1", linestyle="dashed")
    axes.set(title=group.title, xlabel="Threshold tau", ylabel="Retained (%)", ylim=(0, 104))
    axes.legend(loc="upper right", fontsize=7)


def _plot_sites(transform: str, curves: SiteCurves, axes: "Axes") -> None:
    from matplotlib import colormaps

    colors = colormaps["viridis"](np.linspace(0.1, 0.9, len(curves))) if len(curves) > 1 else ["C0"]
    for (site, by_seed), color in zip(curves.items(), colors, strict=True):
        plot_mean_band(axes, PRUNED_PERCENTS, list(by_seed.values()), color=color, label=site)
    axes.legend(loc="lower left", fontsize=7 if len(curves) < 6 else 6, labelspacing=0.25)
    noise = list(map(compute_noise_power, PRUNED_PERCENTS.tolist()))
    axes.plot(PRUNED_PERCENTS, noise, color="0.35", linestyle="dotted", label="White noise")
    label = f"The paper: {PAPER.power.lost}% lost with {PAPER.power.pruned}% pruned"
    axes.plot(PAPER.power.pruned, 100 - PAPER.power.lost, label=label, **PAPER_STYLE)
    axes.set(title=transform, xlabel="Coefficients pruned (%)", ylabel="Power retained (%)")
    axes.set_ylim(0, 104)


def _format_losses(group: RunGroup, curves: dict[str, SiteCurves]) -> str:
    losses = [
        100 - statistics.fmean(curve[PAPER.power.pruned] for curve in by_seed.values())
        for by_site in curves.values()
        for by_seed in by_site.values()
    ]
    extremes = dict.fromkeys(f"{loss:.0f}%" for loss in (min(losses), max(losses)))
    return f"{group.config.model.meta.label} loses {' to '.join(extremes)}."


def _list_csv_rows(group: RunGroup, curves: dict[str, SiteCurves]) -> list[CsvRow]:
    """The layer's own curve by threshold, and then each site's in steps of 5%."""
    rows: list[CsvRow] = [
        {"seed": seed, "tau": tau, "share": share, "power": power}
        for seed, each in group.get_values(SpectrumValues).items()
        for tau, share, power in zip(each.thresholds, each.share, each.power, strict=True)
    ]
    rows += [
        {"seed": seed, "share": (100 - pruned) / 100, "power": round(curve[pruned] / 100, 4)}
        | {"site": site, "transform": transform}
        for transform, by_site in curves.items()
        for site, by_seed in by_site.items()
        for seed, curve in by_seed.items()
        for pruned in range(0, 101, 5)
    ]
    description = group.create_csv_row()
    return [description | row for row in rows]


def _render(groups: Groups) -> Output:
    rows: list[list[Panel]] = []
    data, losses = [], []
    for group in groups.values():
        if curves := _collect_curves(group):
            sites = (partial(_plot_sites, *each) for each in curves.items())
            rows.append([partial(_plot_thresholds, group), *sites])
            data += _list_csv_rows(group, curves)
            losses.append(_format_losses(group, curves))
    remarks = [
        f"With {PAPER.power.pruned}% of the coefficients pruned, the paper reports a loss of "
        f"{PAPER.power.lost}% of the power, and white noise loses "
        f"{100 - compute_noise_power(PAPER.power.pruned):.0f}%.",
        *losses,
        f"Left: what enters the layer, on the first {SPECTRUM.size:,} held-out images.",
    ]
    if any(len(row) > 2 for row in rows):
        remarks.append(f"Right: each transform at each site, on the first {BY_SITE_IMAGE_COUNT}.")
    if any(len(row) == 2 for row in rows):
        remarks.append("Records of release 0.3.0 hold only the layer's own site and transform.")
    title = "Figure 8: the power that pruning retains"
    return Output(title, groups, data, draw=arrange_panels(rows), remarks=[*remarks, BAND_REMARK])


FIGURE8 = Study(_list_groups, _render)
