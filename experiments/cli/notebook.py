"""The commands' counterparts for Python, which take the same overrides."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ..api import Workspace, show_study, train_runs
from ..config.schema import Tree
from ..execution.console import log_to_console
from ..storage.record_files import serialize_record
from .composition import compose

if TYPE_CHECKING:
    from ..report.display import DisplayedOutput


def train(*overrides: str, config_dirs: Sequence[str | Path] = ()) -> Tree:
    """Train one run in this process, as sd-train does, and return its record."""
    job = compose("train", overrides, config_dirs)
    workspace = Workspace(job.parse_runtime_options(time.time()))
    with log_to_console(workspace.options.quiet):
        [record] = train_runs(workspace, [job.parse_run_config(workspace.identify_data)])
        workspace.runner.report_unfinished()
    if record is None:
        raise RuntimeError("the run has no record, because of time_limit or dry_run")
    return serialize_record(record)


def show(study: str, *overrides: str, config_dirs: Sequence[str | Path] = ()) -> "DisplayedOutput":
    """Render one study from its records. It trains nothing and writes nothing."""
    job = compose("reproduce", [f"study={study}", "train=false", *overrides], config_dirs)
    with log_to_console():
        return show_study(
            Workspace(job.parse_runtime_options(time.time())), job.parse_study_options()
        )
