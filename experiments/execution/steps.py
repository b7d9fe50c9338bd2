"""Checkpoints for a long measurement, which can then stop at the deadline and resume."""

import time
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor

from ..config.keys import compute_hash
from ..config.options import RuntimeOptions
from ..storage.checkpoints import load_checkpoint, save_checkpoint
from .devices import DeadlineExceededError


class ResumableSteps:
    def __init__(self, path: Path, seed: int, options: RuntimeOptions) -> None:
        self.path, self.seed, self.options = path, seed, options
        self.results: dict[str, list[Tensor]] = (load_checkpoint(path) or {}).get("steps", {})
        self.save_time = time.time()

    def run_step(self, name: str, compute: Callable[[], list[Tensor]]) -> list[Tensor]:
        """Each step has its own seed, so an interruption between steps changes no result."""
        if name not in self.results:
            torch.manual_seed(int(compute_hash([self.seed, name]), 16))
            self.results[name] = compute()
            is_late = self.options.is_past_deadline()
            if is_late or time.time() >= self.save_time + self.options.checkpoint_interval:
                save_checkpoint(self.path, {"steps": self.results})
                self.save_time = time.time()
            if is_late:
                raise DeadlineExceededError
        return self.results[name]
