"""The time that a regularizer adds to a step (Section VII-B)."""

import statistics
import time
from dataclasses import replace

import torch

from ..config.schema import RunConfig
from ..storage.records import OverheadValues, PhaseTiming
from ..training.batches import iterate_batches
from ..training.trainer import ExecutionMode, Trainer, TrainingData

WARMUP_ROUNDS = 2


def measure_overhead(
    config: RunConfig, data: TrainingData, rounds: int, bfloat16: bool = False
) -> OverheadValues:
    """Time the untrained network with its regularizer and without, in turns and in eager mode."""
    images, labels = next(iterate_batches(data.train_split, config.batch_size))
    configs = config, replace(config, sites=())
    trainers = [Trainer(each, data, ExecutionMode(bfloat16)) for each in configs]

    def time_step(trainer: Trainer, training: bool) -> float:
        trainer.model.train(training)
        start_time = time.perf_counter()
        if training:
            trainer.train_step(images, labels)
        else:
            with torch.no_grad():
                trainer.eager_forward(images, False)
        torch.get_device_module(trainer.device).synchronize()
        return 1e6 * (time.perf_counter() - start_time) / len(labels)

    def time_phase(training: bool) -> PhaseTiming:
        pairs = [[time_step(t, training) for t in trainers] for _ in range(WARMUP_ROUNDS + rounds)]
        pairs = pairs[WARMUP_ROUNDS:]
        return PhaseTiming(
            with_regularizer=statistics.median(first for first, _ in pairs),
            without_regularizer=statistics.median(second for _, second in pairs),
            percent=100 * (statistics.median(first / second for first, second in pairs) - 1),
        )

    return OverheadValues(train=time_phase(True), test=time_phase(False))
