"""Every study by name, and the tasks that a study needs."""

from collections.abc import Iterable
from dataclasses import dataclass

from ..config.options import StudyOptions
from ..config.tasks import Task, deduplicate_tasks
from ..errors import check_choice
from ..storage.store import ResultStore
from ..tuning.search import is_selected, resolve_tuning
from . import (
    ablations,
    comparison,
    convergence,
    headline,
    overhead,
    position,
    readings,
    sparsity,
    spectra,
    trials,
    uncertainty,
)
from .factory import GroupFactory
from .groups import Groups, RunGroup

REPORTED_STUDIES = {  # in the order of the report
    "table2": comparison.TABLE2,
    "table3": ablations.TABLE3,
    "table4": comparison.TABLE4,
    "table5": comparison.TABLE5,
    "headline": headline.HEADLINE,
    "table6": uncertainty.TABLE6,
    "figure1": convergence.FIGURE1,
    "figure4": uncertainty.FIGURE4,
    "figure5": position.FIGURE5,
    "figure6": sparsity.FIGURE6,
    "figure7": convergence.FIGURE7,
    "figure8": spectra.FIGURE8,
    "overhead": overhead.OVERHEAD,
    "controls": ablations.CONTROLS,
    "readings": readings.READINGS_STUDY,
    "tune": trials.TUNE,
}
STUDIES = REPORTED_STUDIES | {"compare": ablations.COMPARE}
STUDY_NAMES = (*STUDIES, "all", "report")


@dataclass(frozen=True)
class StudyPlan:
    tasks: list[Task]  # those that can run now, done or not
    deferred: list[Task]  # placeholders, for estimates, of those that wait for a tuning choice


def create_factory(options: StudyOptions, store: ResultStore) -> GroupFactory:
    check_choice("study", options.name, STUDY_NAMES)
    return GroupFactory(options, resolve_tuning(options, store))


def list_study_groups(factory: GroupFactory) -> dict[str, Groups]:
    """The groups of each study that `factory.options.name` stands for."""
    name = factory.options.name
    names = [name] if name in STUDIES else REPORTED_STUDIES
    return {name: STUDIES[name].list_groups(factory) for name in names}


def plan_study(options: StudyOptions, store: ResultStore) -> StudyPlan:
    """Tuning comes first. Within a study, one seed of every group precedes the next seed."""
    studies = list_study_groups(create_factory(options, store))
    tasks: list[Task] = []
    deferred: list[Task] = []
    for name in sorted(studies, key=lambda name: name != "tune"):
        groups = [group for group in studies[name].values() if is_selected(options, group.config)]
        tasks += _list_tasks([group for group in groups if not group.is_deferred])
        deferred += _list_tasks([group for group in groups if group.is_deferred])
    return StudyPlan(deduplicate_tasks(tasks), deduplicate_tasks(deferred))


def _list_tasks(groups: list[RunGroup]) -> Iterable[Task]:
    for seed in dict.fromkeys(seed for group in groups for seed in group.seeds):
        for group in groups:
            yield from group.list_tasks(seed) if seed in group.seeds else ()
