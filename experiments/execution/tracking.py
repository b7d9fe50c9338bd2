"""Mirroring a run to Weights & Biases. A failure there never stops the run."""

import logging
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any, Self

from ..config.keys import format_run_label
from ..config.options import RuntimeOptions
from ..config.schema import RunConfig, Tree
from ..config.serialization import serialize_config
from ..storage.records import EpochMetrics, RunRecord

logger = logging.getLogger(__name__)


class WandbTracker:
    """One W&B run for one training run. Its id comes from the run's name.

    Online, a resumed run continues its W&B run. Offline, W&B cannot resume, so the new files
    replace the old ones and hold the whole history.
    """

    def __init__(self, options: RuntimeOptions, name: str, config: RunConfig) -> None:
        self.run: Any = None
        self.logged_epochs = 0
        if options.wandb.mode == "disabled":
            return
        with _warn_on_failure():
            os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
            import wandb

            run_id, is_online = name.rpartition("-")[2], options.wandb.mode == "online"
            if not is_online:
                for directory in options.results_dir.glob(f"wandb/offline-run-*-{run_id}"):
                    shutil.rmtree(directory)
            names: Tree = {key: name and str(name) for key, name in asdict(options.wandb).items()}
            self.run = wandb.init(
                **names,
                id=run_id,
                resume="allow" if is_online else None,
                name=format_run_label(config),
                config=serialize_config(config),
                dir=options.results_dir,
                reinit="create_new",
                settings=wandb.Settings(console="off", quiet=True, login_timeout=30),
            )
            self.run.define_metric("*", step_metric="epoch")
            self.logged_epochs = max(0, self.run.step - 1)

    def log_history(self, history: Sequence[EpochMetrics]) -> None:
        """Log the epochs that the W&B run does not hold yet."""
        if self.run:
            with _warn_on_failure():
                for epoch in range(self.logged_epochs + 1, len(history) + 1):
                    metrics = {k: v for k, v in asdict(history[epoch - 1]).items() if v is not None}
                    self.run.log({"epoch": epoch} | metrics, step=epoch, commit=True)
                    self.logged_epochs = epoch

    def log_summary(self, record: RunRecord) -> None:
        if self.run:
            with _warn_on_failure():
                summary = {"status": record.status, "stochastic_error": record.stochastic_error}
                self.run.summary.update(summary | {f"{record.config.split}_error": record.error})

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *details: object) -> None:
        if self.run:
            with _warn_on_failure():
                self.run.finish(exit_code=1 if error_type else 0)


@contextmanager
def _warn_on_failure() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        logger.warning("W&B failed, and the run continues without it: %s", error)
