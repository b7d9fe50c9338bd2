"""The learning rate of each step, as a factor of the peak rate."""

import functools
import math
from collections.abc import Callable, Sequence

import torch

from ..config.schema import RunConfig, Tree
from ..config.targets import accepts_argument, import_target, instantiate, select_accepted
from ..errors import InputError, check_number

Schedule = Callable[[int], float]  # from the index of a step


def compute_step_decay(
    step: int, epochs: int, steps_per_epoch: int, lr_drops: Sequence[float]
) -> float:
    return 0.1 ** sum(step >= fraction * epochs * steps_per_epoch for fraction in lr_drops)


def compute_cosine_decay(step: int, total_steps: int) -> float:
    return (1 + math.cos(math.pi * step / total_steps)) / 2


def compute_constant_factor(step: int) -> float:
    return 1.0


def build_schedule(config: RunConfig, steps_per_epoch: int) -> Schedule:
    """The linear warm-up times the schedule's target: a function of `step`, or an LRScheduler."""
    if accepts_argument(config.schedule, "optimizer"):
        factors = _simulate_scheduler(config)

        def decay(step: int) -> float:
            return factors[step // steps_per_epoch]
    else:
        settings: Tree = {"epochs": config.epochs, "lr_drops": config.lr_drops}
        settings |= {
            "steps_per_epoch": steps_per_epoch,
            "total_steps": config.epochs * steps_per_epoch,
        }
        arguments = select_accepted(config.schedule, settings) | config.schedule.arguments
        decay = functools.partial(import_target(config.schedule.target), **arguments)
    try:
        check_number(f"the factor of the schedule {config.schedule.name!r}", float(decay(0)), 0)
    except TypeError as error:
        raise InputError(f"{config.schedule.name}: {error}") from error
    warmup_steps = max(1, config.warmup_epochs * steps_per_epoch)
    return lambda step: min(1, (step + 1) / warmup_steps) * float(decay(step))


def _simulate_scheduler(config: RunConfig) -> list[float]:
    """The factor of each epoch, from a scheduler that steps once per epoch."""
    peak_rate = config.lr or 1
    optimizer = torch.optim.SGD([torch.zeros(1)], peak_rate)
    scheduler, factors = instantiate(config.schedule, optimizer=optimizer), []
    for epoch in range(config.epochs):
        try:
            optimizer.step()
            if epoch:
                scheduler.step()
        except (TypeError, ValueError) as error:  # such as a scheduler that needs a metric
            raise InputError(f"{config.schedule.name}: {error}") from error
        factors.append(optimizer.param_groups[0]["lr"] / peak_rate)
    return factors
