"""The default Hydra launcher of sd-train and sd-reproduce.

It hands each batch of a sweep to the command as a whole, so that the command can validate every
job first, skip the finished ones and group the others on a device. Hydra imports every plugin in
every application, so this module imports nothing else at the top.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hydra.core.utils import JobReturn, JobStatus
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig


class BatchLauncher(Launcher):
    def __init__(self, **parameters: Any) -> None:
        """The command reads `parameters` from `hydra.launcher` itself."""

    def setup(
        self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig
    ) -> None:
        self.config, self.config_loader = config, hydra_context.config_loader

    def launch(
        self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int
    ) -> Sequence[JobReturn]:
        from sd_repro.experiments.cli.main import run_batch

        Path(self.config.hydra.sweep.dir).mkdir(parents=True, exist_ok=True)  # sweepers write there
        configs = [self.config_loader.load_sweep_config(self.config, [*o]) for o in job_overrides]
        return [
            JobReturn(overrides=overrides, status=JobStatus.COMPLETED, _return_value=value)
            for overrides, value in zip(job_overrides, run_batch(configs), strict=True)
        ]
