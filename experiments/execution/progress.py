"""The progress of a run, on the console."""

import logging
from typing import Self

from tqdm import tqdm

from ..formatting import format_duration
from ..training.trainer import Trainer

logger = logging.getLogger(__name__)


class ProgressReporter:
    """A bar on a terminal, and otherwise a line at each checkpoint that follows a new epoch."""

    def __init__(self, trainer: Trainer, prefix: str) -> None:
        self.trainer, self.prefix, self.reported_epochs = trainer, prefix, len(trainer.history)
        if trainer.step_count:
            epochs = trainer.step_count / trainer.steps_per_epoch
            logger.info("%s resuming after %.2f epochs", prefix, epochs)
        total = trainer.config.epochs * trainer.steps_per_epoch
        self.bar = tqdm(
            desc=prefix,
            total=total,
            initial=trainer.step_count,
            unit="step",
            leave=False,
            disable=None if logger.isEnabledFor(logging.INFO) else True,
        )

    def report_step(self) -> None:
        self.bar.update(self.trainer.step_count - self.bar.n)

    def report_epoch(self) -> None:
        history, epochs = self.trainer.history, self.trainer.config.epochs
        if len(history) == self.reported_epochs or self.trainer.has_diverged:
            return
        self.reported_epochs, last = len(history), history[-1]
        line = f"{self.prefix} epoch {len(history)}/{epochs}: loss {last.train_loss:.4f}, "
        line += f"error {last.eval_error:.2f}%"
        self.bar.set_description_str(line)
        if self.bar.disable:
            logger.info(
                "%s, %s left", line, format_duration((epochs - len(history)) * last.seconds)
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.bar.close()
