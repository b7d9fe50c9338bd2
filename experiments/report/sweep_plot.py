"""Error against a swept setting, with a line for each combination of the other settings."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from ..errors import InputError
from ..studies.groups import FAILURES
from ..studies.plotting import arrange_panels, get_line_style, plot_error_bars, plot_level
from .sweeps import Experiment, check_key, is_determined, may_follow

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_LINE_COUNT = 14
MAX_TICK_COUNT = 10
LOG_AXIS_RATIO = 10  # of the highest value to the lowest, from which the axis is logarithmic


def arrange_sweep(
    experiments: Sequence[Experiment], keys: Sequence[str], x_key: str
) -> "Callable[[Figure], None] | None":
    """`keys` are the varying settings. An experiment without `x_key` is a horizontal line."""
    check_key(x_key, experiments)
    if is_determined(x_key, (), experiments):
        raise InputError(f"cannot plot {x_key!r}: it does not vary; these do: {', '.join(keys)}")
    line_keys = [
        key
        for key in keys
        if not (may_follow(key, x_key) and is_determined(key, [x_key], experiments))
    ]
    lines = defaultdict(list)
    for each in experiments:
        lines[each.get_values(line_keys), each.settings.get(x_key) is None].append(each)
    if len(lines) > MAX_LINE_COUNT:
        raise InputError(
            f"the plot would have {len(lines):,} lines, and the limit is {MAX_LINE_COUNT}: "
            f"add a key=value filter for some of {', '.join(line_keys)}"
        )
    panel = partial(_plot_lines, list(lines.values()), line_keys, x_key)
    return arrange_panels([[panel]] if any(e.group.errors for e in experiments) else [], 3.2)


def _format_label(line: Sequence[Experiment], keys: Sequence[str]) -> str:
    settings = line[0].settings
    parts = [
        f"{key}={'null' if settings[key] is None else settings[key]}"
        for key in keys
        if key in settings
    ]
    statuses = [status for each in line for status in each.group.failures.values()]
    parts += [f"({statuses.count(status)} {status})" for status in FAILURES if status in statuses]
    return " ".join(parts).replace("regularizer=", "").replace("regularizer.", "")


def _plot_lines(
    lines: Sequence[Sequence[Experiment]], keys: Sequence[str], x_key: str, axes: "Axes"
) -> None:
    experiments = [each for line in lines for each in line]
    values: set[Any] = {each.settings.get(x_key) for each in experiments} - {None}
    is_numeric = all(type(value) in (int, float) for value in values)
    ordered = sorted(values, key=None if is_numeric else str)
    positions = {value: value if is_numeric else index for index, value in enumerate(ordered)}
    for index, line in enumerate(lines):
        style = get_line_style(index) | {"label": _format_label(line, keys)}
        if line[0].settings.get(x_key) is None:
            plot_level(
                axes, line[0].group, **(style | {"label": style["label"] or f"{x_key}=null"})
            )
        else:
            samples = {positions[e.settings[x_key]]: e.group.errors.values() for e in line}
            style |= {} if is_numeric else {"linestyle": "none"}
            plot_error_bars(axes, dict(sorted(samples.items())), **style)
    if is_numeric and 0 < LOG_AXIS_RATIO * ordered[0] <= ordered[-1]:
        axes.set_xscale("log")
    if not is_numeric or len(ordered) <= MAX_TICK_COUNT:
        axes.minorticks_off()
        axes.set_xticks(list(positions.values()), list(map(str, ordered)))
    splits = " or ".join(sorted({each.group.split_name for each in experiments}))
    axes.set(xlabel=x_key, ylabel=f"{splits.capitalize()} error (%)")
