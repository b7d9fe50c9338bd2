"""The training speed of this machine, from a few timed steps."""

import time
from dataclasses import replace

import torch

from ..config.cost import get_reference_speed
from ..config.schema import RunConfig
from ..data.cache import Examples
from ..data.images import IMAGE_SIZE
from ..training.context import RunContext
from ..training.trainer import STEPS_PER_GRAPH, ExecutionMode, Trainer, TrainingData
from ..training.verification import verify_mode

ROUNDS = 3  # with CUDA graphs: the warm-up, the capture and a replay


def measure_speed(config: RunConfig, device: torch.device, mode: ExecutionMode) -> float:
    """Seconds per training image of one run without its regularizer, and without compiling."""
    batch_size, step_count = config.batch_size, STEPS_PER_GRAPH
    if device.type == "cpu":  # a step of about a tenth of a second
        batch_size = min(batch_size, max(8, int(0.1 / (get_reference_speed(config) or 0.01))))
        step_count = 1
    batch_size = min(batch_size, 1000)
    config = replace(config, sites=(), batch_size=batch_size, lr=0, epochs=ROUNDS)
    with RunContext(device).activate():
        shape = batch_size * step_count, IMAGE_SIZE, IMAGE_SIZE, config.dataset.meta.channels
        labels = torch.zeros(shape[0], dtype=torch.int64, device=device)
        images = torch.randn(shape, device=device)
        data = TrainingData(Examples(images, labels), Examples(images[:2], labels[:2]), 10)
        trainer = Trainer(config, data, verify_mode(config, data, replace(mode, compiled=False)))
        durations = []
        for _ in range(ROUNDS):
            start_time = time.perf_counter()
            trainer.train_epoch()
            durations.append(time.perf_counter() - start_time)
    return min(durations) / len(labels)
