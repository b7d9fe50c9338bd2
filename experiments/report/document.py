"""The report: a summary, the claims and their verdicts, and then every table and figure."""

import re
import statistics
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tabulate import tabulate

from ..studies.conditions import format_conditions, list_caveats
from ..studies.output import Output
from ..studies.tables import Table
from .claims import CLAIMS
from .formats import escape_markdown, format_markdown, format_markdown_table, join_paragraphs
from .overview import format_overview
from .verdicts import ClaimRow, combine_verdicts

TITLE = "Spectral dropout, reproduced"
INTRODUCTION = """\
Each claim is split into rows of one statistic and one threshold. A row is judged
by its 95% interval over paired seeds; with one seed, or a run that diverged or collapsed, it is
undecided. A claim is contradicted if any row is, and supported if all are. Differences are in
points of error. Only the paper's budget and setting, on official data and with today's code,
confirms or refutes the paper: any other verdict is marked indicative."""
ROW_HEADER = ("Statistic", "Claimed", "Mean", "95% interval", "Seeds", "Verdict")


def format_anchor(heading: str) -> str:
    """The anchor that GitHub gives a heading."""
    return re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")


def _format_link(text: str, heading: str) -> str:
    return f"[{escape_markdown(text)}](#{format_anchor(heading)})"


@dataclass(frozen=True)
class Report:
    outputs: Mapping[str, Output]
    has_paper_budget: bool

    def format_markdown(self) -> str:
        verdicts, claims = [], []
        for number, claim in CLAIMS.items():
            outputs = [self.outputs[name] for name in claim.studies]
            rows = [row for output in outputs for row in claim.list_rows(output.groups)]
            run_rows = [row for row in rows if row.verdict != "not run"]
            heading, verdict = f"{number}. {claim.text}", self._format_verdict(rows)
            count = f"{len(run_rows)} of {len(rows)}"
            verdicts.append([_format_link(heading, heading), verdict, count])
            claims += [f"### {heading}", f"**{verdict.capitalize()}: {count} rows run.**"]
            claims += [*self._format_rows(run_rows), f"See {self._format_links(outputs)}."]
        table = tabulate(verdicts, ["Claim", "Verdict", "Rows run"], "pipe", disable_numparse=True)
        notices = dict.fromkeys(each for output in self.outputs.values() for each in output.notices)
        text = join_paragraphs(
            f"# {TITLE}",
            "## Summary",
            format_overview(self.outputs, self.has_paper_budget, table),
            *map(escape_markdown, notices),
            f"Tables and figures: {self._format_links(list(self.outputs.values()))}.",
            "## The claims",
            INTRODUCTION,
            *claims,
            *(format_markdown(o, f"{name}.png", 2).rstrip() for name, o in self.outputs.items()),
        )
        return f"{text}\n"

    def _format_links(self, outputs: Sequence[Output]) -> str:
        return ", ".join(_format_link(each.title.partition(":")[0], each.title) for each in outputs)

    def _format_verdict(self, rows: Sequence[ClaimRow]) -> str:
        verdict, groups = combine_verdicts(rows), [group for row in rows for group in row.groups]
        is_doubtful = any(g.is_unofficial or g.stale_seeds or g.replaces for g in groups)
        if verdict in ("not run", "no verdict") or (self.has_paper_budget and not is_doubtful):
            return verdict
        return f"{verdict} (indicative)"

    def _format_row(self, row: ClaimRow) -> list[str]:
        mean = f"{statistics.fmean(row.values.values()):.2f}" if row.values else ""
        interval = "{:.2f} to {:.2f}".format(*row.interval) if row.interval else ""
        failures = [f"{count} {status}" for status, count in Counter(row.failures).items()]
        seeds = ", ".join([str(len(row.values)), *failures])
        return [
            row.statistic,
            row.format_range(),
            mean,
            interval,
            seeds,
            self._format_verdict([row]),
        ]

    def _format_rows(self, rows: Sequence[ClaimRow]) -> list[str]:
        if not rows:
            return []
        table = Table("", ROW_HEADER, [self._format_row(row) for row in rows])
        groups = list({id(group): group for row in rows for group in row.groups}.values())
        notes = [format_conditions(groups), *list_caveats(groups)]
        return [format_markdown_table(table), escape_markdown(" ".join(notes))]
