"""sd-reproduce: train what a study is missing, and write its outputs."""

import logging
from collections.abc import Sequence

from ..api import Workspace, list_study_tasks, reproduce_study
from ..config.options import StudyOptions
from ..config.tasks import Task
from ..errors import InputError, JobsFailedError
from .arguments import format_command
from .composition import Composition

logger = logging.getLogger(__name__)

LONG_PLAN = 3600  # seconds, past which a plan also offers a smaller budget


def reproduce_batch(jobs: Sequence[Composition], start_time: float) -> list[float | None]:
    """Every job's options are validated before the first study starts."""
    if (sweeper := jobs[0].choices["hydra/sweeper"]) != "basic":
        raise InputError(
            f"hydra/sweeper={sweeper} needs an error to optimize: use it with sd-train"
        )
    studies = [job.parse_study_options() for job in jobs]
    workspaces = [
        Workspace(job.parse_runtime_options(start_time, study.name), job.parse_launcher_options())
        for job, study in zip(jobs, studies, strict=True)
    ]
    for study, workspace in zip(studies, workspaces, strict=True):
        if study.train and len(jobs) > 1:
            workspace.runner.planner.list_missing(list_study_tasks(workspace, study))
    failures = []
    for job, study, workspace in zip(jobs, studies, workspaces, strict=True):
        try:
            _reproduce(job, study, workspace)
        except JobsFailedError as error:
            failures.append(str(error))
    if failures:
        raise JobsFailedError("\n".join(failures))
    return [None] * len(jobs)


def suggest_smaller_budget(study: StudyOptions, tasks: Sequence[Task]) -> dict[str, str]:
    """Overrides that make the tasks cheaper and still train something, if there are any."""
    overrides = {"profile": "short"} if study.profile.name == "paper" else {}
    if {task.config.model.name for task in tasks} > {"lenet"}:
        overrides["models"] = "[lenet]"
    if not overrides and len(study.seeds) > 1:
        overrides["seeds"] = f"[{study.seeds[0]}]"
    return overrides


def _reproduce(job: Composition, study: StudyOptions, workspace: Workspace) -> None:
    workspace.store.refresh()  # an earlier study of the sweep may have added records
    if (study.train and not workspace.options.quiet) or workspace.options.dry_run:
        tasks = list_study_tasks(workspace, study)
        seconds = workspace.runner.print_plan(f"{study.name}, profile {study.profile.name}", tasks)
        if seconds > LONG_PLAN and (smaller := suggest_smaller_budget(study, tasks)):
            kept = [o for o in job.overrides if o.partition("=")[0] not in (*smaller, "dry_run")]
            kept += [f"--config-dir={directory}" for directory in job.composer.config_dirs]
            command = format_command(["sd-reproduce", *kept, *map("=".join, smaller.items())])
            logger.info("For a smaller budget: %s", command)
    if workspace.options.dry_run:
        return
    written = reproduce_study(workspace, study)
    if written.markdown:
        print(written.markdown)
    print("Written:", *written.paths, sep="\n  ")
    if study.train:
        workspace.runner.report_unfinished()
