"""Differences between two groups, paired by seed, with their 95% intervals."""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from ..formatting import format_count
from .groups import CsvRow, RunGroup
from .tables import Cell

BySeed = Mapping[int, float]

INTERVAL_REMARK = (
    "Differences are in points of error, paired by seed, with Student's 95% interval. "
    "There is no interval with one seed, or if a run diverged or collapsed."
)


def compute_interval(values: Sequence[float]) -> tuple[float, float]:
    """Student's 95% interval of the mean."""
    from scipy.special import stdtrit  # most commands need no SciPy

    count, mean = len(values), statistics.fmean(values)
    margin = float(stdtrit(count - 1, 0.975)) * statistics.stdev(values) / math.sqrt(count)
    return mean - margin, mean + margin


def compute_differences(first: BySeed, second: BySeed) -> dict[int, float]:
    """Paired by seed. Errors are multiples of 1/N, so rounding only removes float noise."""
    return {seed: round(first[seed] - second[seed], 9) for seed in first if seed in second}


@dataclass(frozen=True)
class Difference:
    """The error of `group` less that of `baseline`."""

    group: RunGroup
    baseline: RunGroup

    @cached_property
    def values(self) -> dict[int, float]:
        return compute_differences(self.group.errors, self.baseline.errors)

    @property
    def mean(self) -> float | None:
        return statistics.fmean(self.values.values()) if self.values else None

    @property
    def has_failures(self) -> bool:
        return bool(self.group.failures or self.baseline.failures)

    @cached_property
    def interval(self) -> tuple[float, float] | None:
        """None after a failure too, because the remaining seeds are a biased sample."""
        if len(self.values) < 2 or self.has_failures:
            return None
        return compute_interval(list(self.values.values()))

    @property
    def is_run(self) -> bool:
        """Whether the groups share a seed, be it one that failed."""
        return bool(self.group.runs.keys() & self.baseline.runs.keys())

    def create_cells(self) -> list[Cell]:
        """The mean and the interval."""
        note = "without the seeds that diverged or collapsed" if self.has_failures else ""
        mean = Cell("") if self.mean is None else Cell(f"{self.mean:+.2f}", note, bool(note))
        return [mean, Cell("{:+.2f} to {:+.2f}".format(*self.interval) if self.interval else "")]

    def create_csv_row(self) -> CsvRow:
        low, high = self.interval or (None, None)
        return {"pairs": len(self.values), "difference": self.mean, "low": low, "high": high}


def format_tally(differences: Sequence[Difference], noun: str) -> str:
    """How often spectral dropout leads dropout. `noun` names what a difference stands for."""
    means = [each.mean for each in differences if each.mean is not None]
    intervals = [each.interval for each in differences if each.interval]
    lead_count = sum(high < 0 for _, high in intervals)
    trail_count = sum(low > 0 for low, _ in intervals)
    tally = (
        f"spectral dropout has a lower mean error than dropout in {sum(m < 0 for m in means)} of "
        f"{format_count(len(differences), noun)} (significantly lower in {lead_count}, "
        f"significantly higher in {trail_count})."
    )
    if failed_count := sum(each.has_failures for each in differences):
        return f"{tally} In {format_count(failed_count, noun)}, a run diverged or collapsed."
    return tally
