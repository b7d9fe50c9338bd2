"""Judging a statistic by its 95% interval over seeds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from ..studies.differences import BySeed, compute_interval
from ..studies.groups import RunGroup

Verdict = Literal["supported", "contradicted", "undecided", "no verdict", "not run"]


def select_best_by_other_seeds(candidates: Sequence[BySeed]) -> dict[int, float]:
    """For each seed, the error of the candidate whose mean over the other seeds is lowest.

    Taking each seed's own minimum would bias a comparison towards the larger set of candidates.
    """
    seeds = sorted(set.intersection(*map(set, candidates))) if candidates else []
    selected = {}
    for seed in seeds:
        others = [other for other in seeds if other != seed] or [seed]
        selected[seed] = min(candidates, key=lambda errors: sum(errors[s] for s in others))[seed]
    return selected


@dataclass(frozen=True)
class ClaimRow:
    """One statistic, and the range in which a claim puts it. Without a range it has no verdict."""

    statistic: str
    values: BySeed
    groups: Sequence[RunGroup]
    low: float = -math.inf
    high: float = math.inf
    is_strict: bool = False  # the bounds are outside the range
    paper_value: str = ""

    @property
    def has_range(self) -> bool:
        return math.isfinite(self.low) or math.isfinite(self.high)

    @property
    def failures(self) -> list[str]:
        """The status of each run that diverged or collapsed."""
        return [status for group in self.groups for status in group.failures.values()]

    @cached_property
    def interval(self) -> tuple[float, float] | None:
        return compute_interval(list(self.values.values())) if len(self.values) > 1 else None

    def format_range(self) -> str:
        if not self.has_range:
            return f"paper: {self.paper_value}" if self.paper_value else ""
        if math.isinf(self.high):
            return f"{'above' if self.is_strict else 'at least'} {self.low:g}"
        if math.isinf(self.low):
            return f"{'below' if self.is_strict else 'at most'} {self.high:g}"
        return f"{self.low:g} to {self.high:g}"

    @property
    def verdict(self) -> Verdict:
        if not self.values and not self.failures:
            return "not run"
        if not self.has_range:
            return "no verdict"
        if self.interval is None or self.failures:  # the remaining seeds are a biased sample
            return "undecided"
        low, high = self.interval
        if high < self.low or low > self.high:
            return "contradicted"
        if self.is_strict:
            return "supported" if self.low < low and high < self.high else "undecided"
        return "supported" if self.low <= low and high <= self.high else "undecided"


def combine_verdicts(rows: Sequence[ClaimRow]) -> Verdict:
    """A claim is contradicted if any row is, and supported only if all are."""
    verdicts = {row.verdict for row in rows if row.has_range} or {row.verdict for row in rows}
    if verdicts <= {"not run"}:
        return "not run"
    if "contradicted" in verdicts:
        return "contradicted"
    if "no verdict" in verdicts:
        return "no verdict"
    return "supported" if verdicts == {"supported"} else "undecided"
