"""A study, and its result: tables, a figure or both, and the data behind them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from ..config.cost import estimate_reference_seconds
from ..config.tasks import Task
from ..formatting import format_count, format_duration
from .conditions import format_conditions, list_caveats, list_spectral_settings
from .factory import GroupFactory
from .groups import CsvRow, Groups
from .tables import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MEAN_STD_REMARK = "Mean ± standard deviation over seeds."


class Completion(NamedTuple):
    """What one network lacks in a study, and the command that runs it."""

    subject: str
    command: str
    tasks: Sequence[Task]


def format_cost(tasks: Sequence[Task]) -> str:
    duration = format_duration(sum(map(estimate_reference_seconds, tasks)))
    return f"{format_count(len(tasks), 'job')}, about {duration} on two CPU cores"


@dataclass(frozen=True)
class Output:
    title: str
    groups: Groups
    data: list[CsvRow]
    tables: Sequence[Table] = ()
    draw: "Callable[[Figure], None] | None" = None
    remarks: Sequence[str] = ()  # how to read it
    notices: Sequence[str] = ()  # the user's overrides, and where else records are
    completions: Sequence[Completion] = ()

    @property
    def conditions(self) -> list[str]:
        groups = list(self.groups.values())
        facts = [*list_spectral_settings(groups), format_conditions(groups)]
        return [*facts, *list_caveats(groups), *self.notices]

    @property
    def notes(self) -> list[str]:
        return [*self.remarks, *self.conditions]

    @property
    def has_records(self) -> bool:
        return any(group.records for group in self.groups.values())


class Study(NamedTuple):
    list_groups: Callable[[GroupFactory], Groups]  # names the runs
    render: Callable[[Groups], Output]  # takes the same groups, with their records
