"""sd-train: one run, or a batch of a sweep."""

import sys
from collections.abc import Sequence

from ..api import Workspace, format_run_results, train_runs
from ..config.keys import compute_hash
from ..config.serialization import SETTINGS
from ..config.trees import omit_keys
from ..errors import InputError
from .composition import Composition

WORST_ERROR = 100.0  # what a diverged run returns to a sweeper


def train_batch(jobs: Sequence[Composition], start_time: float) -> list[float | None]:
    """Returns each job's validation error. A job on the test split returns None."""
    first, splits = jobs[0], {job.parse_run_config().split for job in jobs}  # reads no data yet
    for key, value in omit_keys(first.tree, *SETTINGS, "profile").items():
        if any(job.tree[key] != value for job in jobs):
            raise InputError(
                f"cannot sweep over {key!r}: it is a runtime option; "
                f"sweepable keys: {', '.join(SETTINGS)}, profile"
            )
    sweeper, is_sweep = first.choices["hydra/sweeper"], first.is_sweep
    is_optimizing = sweeper != "basic"
    if is_optimizing and not is_sweep:
        raise InputError(f"hydra/sweeper={sweeper} takes effect only in a sweep: add -m")
    if is_optimizing and "test" in splits:
        raise InputError(f"hydra/sweeper={sweeper} must not optimize on split=test: add split=val")
    group = f"sweep-{compute_hash([job.overrides for job in jobs])[:8]}" if is_sweep else None
    options = first.parse_runtime_options(start_time, group)
    workspace = Workspace(options, first.parse_launcher_options())
    configs = [job.parse_run_config(workspace.identify_data) for job in jobs]
    records = train_runs(workspace, configs, print_plan=is_sweep and not options.quiet)
    if not options.dry_run:
        for line in format_run_results(workspace, configs):
            print(line)
    workspace.runner.report_unfinished()
    if is_optimizing and not all(records):  # after a dry run or the time limit
        sys.exit(0)
    return [
        (WORST_ERROR if record.error is None else record.error)
        if record and record.config.split == "val"
        else None
        for record in records
    ]
