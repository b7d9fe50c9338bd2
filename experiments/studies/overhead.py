"""Section VII-B: the time that the layer adds."""

from ..config.tasks import Measurement
from ..storage.records import OverheadValues, PhaseTiming
from .factory import GroupFactory
from .groups import GroupKey, Groups, RunGroup, format_mean_std, is_timed, select_started
from .output import MEAN_STD_REMARK, Output, Study
from .paper import PAPER
from .tables import Table

HEADER = ("Network", "Regularizer", "Training", "Added (%)", "Paper", "Test", "Added (%)", "Paper")


def get_timings(group: RunGroup) -> dict[str, dict[int, PhaseTiming]]:
    """By phase and seed."""
    values = group.get_values(OverheadValues)
    return {
        "train": {seed: each.train for seed, each in values.items()},
        "test": {seed: each.test for seed, each in values.items()},
    }


def _list_groups(factory: GroupFactory) -> Groups:
    measurement = Measurement("overhead", factory.options.profile.timing_rounds)
    return {
        GroupKey(model, name): factory.create_group("cifar10", model, name, measurement=measurement)
        for model in factory.list_models()
        for name in ("spectral", "dropout")
    }


def _render(groups: Groups) -> Output:
    rows, data = [], []
    for key, group in select_started(groups).items():
        row = [group.config.model.meta.label, group.config.regularizer.meta.label]
        for phase, timings in get_timings(group).items():
            percents = {seed: timing.percent for seed, timing in timings.items()}
            baseline = [timing.without_regularizer for timing in timings.values()]
            paper = PAPER.compute_overhead(key.regularizer, phase)
            row += [format_mean_std(baseline, 0), format_mean_std(percents.values(), 1)]
            row.append(f"{paper:.0f}")
            data.append(
                group.create_mean_row(percents) | {"phase": phase, "paper": round(paper, 1)}
            )
        rows.append(row)
    devices = {
        f"{record.provenance.device}, {record.provenance.threads} threads"
        + ("" if is_timed(record) else ", shared with other jobs")
        for group in groups.values()
        for record in group.records.values()
    }
    remarks = [f"Timed on {'; '.join(sorted(devices))}."] if devices else []
    remarks += ["The paper timed an unnamed network on a GPU.", MEAN_STD_REMARK]
    caption = "Microseconds an image with no regularizer, and the time that one adds"
    return Output("Overhead", groups, data, [Table(caption, HEADER, rows)], remarks=remarks)


OVERHEAD = Study(_list_groups, _render)
