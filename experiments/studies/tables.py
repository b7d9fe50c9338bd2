"""Tables, apart from any file format: their cells, the best of a column, and footnotes."""

import statistics
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from ..formatting import format_count
from .groups import RunGroup

MARKERS = "abcdefghijklmnop"  # Unicode has no superscript q


class Cell(NamedTuple):
    text: str
    note: str = ""  # becomes a footnote
    is_flagged: bool = False  # the note is a warning, so the cell always gets a marker
    score: float | None = None  # set if the cell competes for the best of its column
    is_best: bool = False
    suffix: str = ""  # follows the marker


class Table(NamedTuple):
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell | str]]
    is_quoted: bool = False  # it holds none of our results

    def list_cells(self) -> list[list[Cell]]:
        """The header, and then the rows."""
        rows = (self.header, *self.rows)
        return [[Cell(each) if isinstance(each, str) else each for each in row] for row in rows]

    def assign_markers(self) -> dict[str, str]:
        """A marker for each note. The most common note that is no warning gets an empty one."""
        cells = [cell for row in self.list_cells() for cell in row if cell.note]
        counts = Counter(cell.note for cell in cells if not cell.is_flagged)
        markers = {note: "" for note, _ in counts.most_common(1)}
        for index, note in enumerate(dict.fromkeys(c.note for c in cells if c.note not in markers)):
            repeat_count, letter_index = divmod(index, len(MARKERS))
            markers[note] = MARKERS[letter_index] * (repeat_count + 1)
        return markers

    def list_footnotes(self) -> list[tuple[str, str]]:
        """Each marker with its sentence."""
        markers = self.assign_markers()
        scope = "Unless marked" if len(markers) > 1 else "Each result"
        return [(m, f"{note}." if m else f"{scope}: {note}.") for note, m in markers.items()]


def create_cell(group: RunGroup, values: Collection[float] | None = None, digits: int = 2) -> Cell:
    """The mean of the group's errors or of `values`. With a failed seed, it is never the best."""
    values = group.errors.values() if values is None else values
    text, warnings = group.format_value(values, digits), group.list_remarks()
    if not values and not group.failures:
        return Cell(text)
    facts = [format_count(len(values), "seed")] if values else []
    facts += [*warnings, *([] if group.search else [_format_tuning(group)])]
    score = round(statistics.fmean(values), digits) if values and not group.failures else None
    return Cell(text, ", ".join(facts), bool(warnings), score)


def _format_tuning(group: RunGroup) -> str:
    """Default choices come from another directory, whose budget no other output here shows."""
    if group.tuning != "default choices" or not group.budget:
        return group.tuning
    trials, epochs = group.budget.trials, group.budget.epochs
    return f"{group.tuning} from {format_count(trials, 'trial')} of {format_count(epochs, 'epoch')}"


def create_paper_cell(error: float | None) -> Cell:
    """An error with the digits that the paper prints."""
    return Cell("" if error is None else f"{error:.{1 if error >= 10 else 2}f}", score=error)


def mark_best(cells: Sequence[Cell]) -> list[Cell]:
    """Mark the lowest scores, if there is more than one to compare."""
    scores = [cell.score for cell in cells if cell.score is not None]
    lowest = min(scores) if len(scores) > 1 else float("nan")
    return [cell._replace(is_best=cell.score == lowest) for cell in cells]


def join_columns(caption: str, columns: Sequence[tuple[str, Sequence[Cell | str]]]) -> Table:
    """`columns` holds each column's heading and cells."""
    header, cells = zip(*columns, strict=True)
    return Table(caption, header, list(zip(*cells, strict=True)))
