"""Checking each fast path against the slower one below it, before it trains anything."""

import logging
import pickle
import random
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn

from ..config.keys import compute_structure_key
from ..config.schema import RunConfig
from .batches import slice_examples
from .context import RunContext
from .evaluation import get_eval_batch_size
from .trainer import ExecutionMode, Trainer, TrainingData

logger = logging.getLogger(__name__)

# Relative errors. Compiled kernels round differently, which flips some ReLUs and thresholds.
TOLERANCES = {"compiled": 0.35, "cuda_graphs": 0.03}
OPTION_NAMES = {"compiled": "compile", "cuda_graphs": "cuda_graphs"}


@dataclass(frozen=True)
class ProbeResult:
    losses: Tensor
    gradients: dict[str, Tensor]  # summed over the steps
    buffers: dict[str, Tensor]
    python_state: dict[str, str]


class ModeSelector:
    """Remembers the verified mode of each combination of network, regularizer and shapes."""

    def __init__(self) -> None:
        self.modes: dict[object, ExecutionMode] = {}

    def select_mode(
        self, config: RunConfig, data: TrainingData, requested: ExecutionMode
    ) -> ExecutionMode:
        shapes = config.batch_size, data.train_split.images.shape, data.class_count
        key = compute_structure_key(config), shapes, requested
        if key not in self.modes:
            self.modes[key] = verify_mode(config, data, requested)
        return self.modes[key]


def verify_mode(config: RunConfig, data: TrainingData, requested: ExecutionMode) -> ExecutionMode:
    """`requested`, without the features that fail or that change the loss or the gradients."""
    mode = ExecutionMode(requested.bfloat16)
    if mode == requested:
        return mode
    if data.train_split.images.is_cuda:
        torch.cuda.synchronize()  # cuDNN and Triton choose their kernels by timing them
    expected = run_probe(config, data, mode)
    for feature in (name for name in TOLERANCES if getattr(requested, name)):
        candidate = replace(mode, **{feature: True})
        try:
            global_state = _get_global_generator_state()
            actual = run_probe(config, data, candidate)
            if _get_global_generator_state() != global_state:
                raise ValueError("a module draws from Python's or NumPy's generator")
            compare_probes(actual, expected, TOLERANCES[feature])
        except torch.OutOfMemoryError:
            raise
        except Exception as error:  # a compiler, a capture or a user's module can raise anything
            reason = (str(error).strip() or type(error).__name__).splitlines()[0]
            names = f"{config.model.name} with {config.regularizer.name}"
            logger.warning("%s is off for %s: %s", OPTION_NAMES[feature], names, reason)
        else:
            mode, expected = candidate, actual
    return mode


def run_probe(config: RunConfig, data: TrainingData, mode: ExecutionMode) -> ProbeResult:
    """Three epochs of two batches: a graph's warm-up and two replays. The weights stay fixed."""
    data = data._replace(
        train_split=slice_examples(data.train_split, 2 * config.batch_size),
        eval_split=slice_examples(data.eval_split, get_eval_batch_size(data.eval_split)),
    )
    with RunContext(data.train_split.images.device).activate():
        trainer = Trainer(replace(config, lr=0), data, mode)
        trainer.schedule = lambda step: 0.0  # the probe may outlast a short run's schedule
        parameters = dict(trainer.model.named_parameters())
        gradients = {name: torch.zeros_like(parameter) for name, parameter in parameters.items()}

        def add_gradients(*hook_arguments: object) -> None:
            for name, parameter in parameters.items():
                if parameter.grad is not None:
                    gradients[name] += parameter.grad

        trainer.optimizer.register_step_pre_hook(add_gradients)
        for _ in range(3):
            trainer.train_epoch()
        return ProbeResult(
            losses=torch.tensor([epoch.train_loss or 0.0 for epoch in trainer.history]),
            gradients={name: gradient.cpu() for name, gradient in gradients.items()},
            buffers={name: buffer.cpu() for name, buffer in trainer.model.named_buffers()},
            python_state=_get_python_state(trainer),
        )


def compare_probes(actual: ProbeResult, expected: ProbeResult, tolerance: float) -> None:
    for name, value in expected.python_state.items():
        if actual.python_state.get(name) != value:
            raise ValueError(f"the Python attribute {name} changes from step to step")
    # A gradient that is nearly zero, such as a bias before a BatchNorm, is rounding noise.
    floor = 0.1 * float(torch.stack([g.norm() for g in expected.gradients.values()]).median())
    comparisons = [("the loss", actual.losses, expected.losses, tolerance / 10, 0.0)]
    comparisons += [
        (f"the gradient of {name}", actual.gradients[name], value, tolerance, floor)
        for name, value in expected.gradients.items()
    ]
    comparisons += [
        (f"the buffer {name}", actual.buffers[name].double(), value.double(), tolerance, 0.01)
        for name, value in expected.buffers.items()
    ]
    for name, first, second, limit, least_norm in comparisons:
        error = float((first - second).norm()) / max(float(second.norm()), least_norm, 1e-30)
        if not error <= limit:
            raise ValueError(f"{name} differs from that of the slower path by {error:.1%}")


def _get_python_state(trainer: Trainer) -> dict[str, str]:
    """The values of the modules and the optimizer that a graph's replay cannot update."""
    optimizer = trainer.optimizer
    namespaces = {name: vars(module) for name, module in trainer.model.named_modules()}
    states = [*optimizer.param_groups, *optimizer.state.values()]
    namespaces |= {f"optimizer[{index}]": state for index, state in enumerate(states)}
    ignored = {*vars(nn.Module()), "params"}
    return {
        f"{name}.{key}": repr(value)
        for name, namespace in namespaces.items()
        for key, value in namespace.items()
        if key not in ignored and _is_python_value(value)
    }


def _is_python_value(value: object) -> bool:
    if isinstance(value, dict):
        return _is_python_value(list(value.values()))
    if isinstance(value, list | tuple):
        return all(map(_is_python_value, value))
    return isinstance(value, int | float | np.generic | np.ndarray)


def _get_global_generator_state() -> bytes:
    return pickle.dumps([random.getstate(), np.random.get_state()])
