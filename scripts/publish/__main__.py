"""Adds the most valuable missing results at the paper's budget, and renders everything again.

Arguments are overrides for sd-reproduce, such as time_limit=1h or dry_run=true.
"""

import sys
import time
from collections.abc import Sequence
from pathlib import Path

from sd_repro.experiments.api import Workspace
from sd_repro.experiments.cli.composition import compose
from sd_repro.experiments.cli.main import exit_on_error
from sd_repro.experiments.execution.allocator import retain_freed_memory
from sd_repro.experiments.execution.console import log_to_console
from sd_repro.experiments.report.writing import write_study

from .repository import RESULTS_DIRECTORY, update_repository
from .stages import Publisher, Stage

ROOT = Path(__file__).resolve().parents[2]


def publish_results(overrides: Sequence[str]) -> None:
    job = compose("reproduce", overrides)
    workspace = Workspace(job.parse_runtime_options(time.time()), job.parse_launcher_options())
    publisher = Publisher(workspace, overrides)
    if workspace.options.dry_run:
        publisher.print_remaining_work()
        return
    publisher.run_stages()
    report = publisher.compose_study(Stage("study=report"))
    if workspace.options.results_dir == ROOT / RESULTS_DIRECTORY:
        update_repository(ROOT)
    if report.output_directory != ROOT / RESULTS_DIRECTORY / "paper":  # else just written
        write_study(report, workspace.store)
    print(f"Report: {report.output_directory / 'report.md'}")
    workspace.runner.report_unfinished()


if __name__ == "__main__":
    retain_freed_memory()
    with exit_on_error(), log_to_console():
        publish_results(sys.argv[1:])
