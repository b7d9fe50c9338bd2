"""The training loop. It can stop after any step, and continue from its saved state."""

import math
import time
from collections.abc import Callable, Hashable
from dataclasses import astuple, dataclass, fields
from functools import partial
from typing import Any, NamedTuple, TypedDict

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..config.schema import RunConfig
from ..data.cache import Examples
from ..storage.records import EpochMetrics
from .batches import BatchSampler, copy_to_device
from .context import Coroutine, get_generator_states, set_generator_states, wait_for_device
from .evaluation import compute_eval_totals, get_eval_batch_size, list_spectral_layers
from .graphs import CudaGraphRunner
from .network import build_network, get_regularizer_types, has_batch_norm, list_progress_buffers
from .optimizers import bind_learning_rates, build_optimizer, load_optimizer_state
from .regions import compile_network, list_eager_layers, run_layers
from .schedules import build_schedule

STEPS_PER_GRAPH = 10


@dataclass(frozen=True)
class ExecutionMode:
    """How the step is executed. Only `bfloat16` changes more than the rounding."""

    bfloat16: bool = False
    compiled: bool = False
    cuda_graphs: bool = False


class TrainingData(NamedTuple):
    train_split: Examples
    eval_split: Examples
    class_count: int


class TrainerState(TypedDict):
    """The `trainer` entry of a checkpoint."""

    model: dict[str, Tensor]
    optimizer: dict[str, Any] | None  # None once the run has ended
    generators: dict[str, Tensor]
    steps: int
    history: list[dict[str, float | None]]
    totals: Tensor
    seconds: float


class Trainer:
    """Nothing in a step waits for the device."""

    def __init__(self, config: RunConfig, data: TrainingData, mode: ExecutionMode) -> None:
        self.config, self.data, self.mode = config, data, mode
        self.device = device = data.train_split.images.device
        channels = data.train_split.images.shape[-1]
        self.model = build_network(config, channels, data.class_count).to(device)
        self.eager_forward = partial(run_layers, list_eager_layers(self.model, device))
        self.compiled_forward = None
        if mode.compiled:
            self.compiled_forward = compile_network(self.model, get_regularizer_types(config))
        self.graph_runner = CudaGraphRunner() if mode.cuda_graphs else None
        self.sampler = BatchSampler(data.train_split, config, has_batch_norm(self.model))
        self.steps_per_epoch = self.sampler.batch_count
        self.schedule = build_schedule(config, self.steps_per_epoch)
        self.parameters = list(self.model.parameters())
        self.optimizer = build_optimizer(config, self.parameters)
        self.progress_buffers = list_progress_buffers(self.model)

        # A graph reads its batch's index from the device, and by that index a row of the table:
        # the learning rate of each parameter group, and then the training progress.
        self.batch_index = torch.zeros(1, dtype=torch.int64, device=device)
        shape = self.steps_per_epoch, len(self.optimizer.param_groups) + 1
        dtype = torch.float64 if device.type == "cpu" else torch.float32
        self.step_table = torch.zeros(shape, dtype=dtype, device=device)
        self.step_row = self.step_table[:1].clone()
        self.peak_rates = bind_learning_rates(self.optimizer, self.step_row[0])

        self.step_count = 0
        self.history: list[EpochMetrics] = []
        # Of the current epoch: the summed loss and the error count, and the training time.
        self.train_totals = torch.zeros(2, device=device)
        self.seconds = 0.0
        self.eval_totals = torch.zeros(3, device=device)
        self.prepared_epoch: int | None = None

    @property
    def has_diverged(self) -> bool:
        return bool(self.history) and self.history[-1].eval_error is None

    @property
    def has_ended(self) -> bool:
        return self.has_diverged or len(self.history) == self.config.epochs

    def train_step(self, images: Tensor, labels: Tensor) -> None:
        config, full_size = self.config, self.sampler.batch_size
        logits = self._forward(images, full_size, self.mode.bfloat16).float()
        loss = F.cross_entropy(
            logits, labels, reduction="sum", label_smoothing=config.label_smoothing
        )
        self.train_totals += torch.stack([loss.detach(), (logits.argmax(1) != labels).sum()])
        # A short last batch takes a short step, except in the recipe without clipping.
        (loss / (full_size if config.max_grad_norm else len(labels))).backward()
        if config.max_grad_norm:
            nn.utils.clip_grad_norm_(self.parameters, config.max_grad_norm)
        self.optimizer.step()
        self.optimizer.zero_grad()

    def advance(self) -> Coroutine:
        """Launch the next step or graph of steps. After an epoch's last, add it to `history`."""
        start_time, is_first_launch = time.perf_counter(), self.prepared_epoch is None
        if self.prepared_epoch != len(self.history):
            self._prepare_epoch()
        images_left = self.sampler.image_count
        images_left -= self.step_count % self.steps_per_epoch * self.sampler.batch_size
        batch_size = min(self.sampler.batch_size, images_left)
        step_count = min(STEPS_PER_GRAPH if self.graph_runner else 1, images_left // batch_size)
        self._launch((step_count, batch_size), partial(self._train_steps, step_count, batch_size))
        self.step_count += step_count
        if is_first_launch and self.device.type == "cuda":
            torch.cuda.current_stream().synchronize()  # other runs read the caches that it filled
        is_epoch_end = self.step_count % self.steps_per_epoch == 0
        if is_epoch_end:
            yield from wait_for_device(self.device)
        self.seconds += time.perf_counter() - start_time
        if is_epoch_end:
            self.model.eval()
            self._launch("evaluation", self._evaluate)
            yield from wait_for_device(self.device)
            self.history.append(self._collect_metrics())
        yield True

    def train_epoch(self) -> None:
        """Finish the current epoch, without interleaving other work."""
        epoch = len(self.history)
        while len(self.history) == epoch:
            for _ in self.advance():
                pass

    def state_dict(self) -> TrainerState:
        names = [field.name for field in fields(EpochMetrics)]
        return {
            "model": self.model.state_dict(),
            "optimizer": None if self.has_ended else self.optimizer.state_dict(),
            "generators": get_generator_states(self.device),
            "steps": self.step_count,
            "history": [dict(zip(names, astuple(epoch), strict=True)) for epoch in self.history],
            "totals": self.train_totals,
            "seconds": self.seconds,
        }

    def load_state_dict(self, state: TrainerState) -> None:
        self.model.load_state_dict(state["model"])
        if state["optimizer"]:
            load_optimizer_state(self.optimizer, state["optimizer"])
        set_generator_states(self.device, state["generators"])
        self.step_count, self.seconds = state["steps"], state["seconds"]
        self.history = [EpochMetrics(**epoch) for epoch in state["history"]]  # type: ignore[arg-type]
        self.train_totals.copy_(state["totals"])

    def _forward(self, images: Tensor, compiled_size: int, bfloat16: bool) -> Tensor:
        """A short last batch runs eagerly, which is faster than compiling for its shape."""
        if self.compiled_forward and len(images) == compiled_size:
            return self.compiled_forward(images, bfloat16)
        return self.eager_forward(images, bfloat16)

    def _launch(self, key: Hashable, work: Callable[[], None]) -> None:
        if self.graph_runner:
            self.graph_runner.run(key, work)
        else:
            work()

    def _prepare_epoch(self) -> None:
        self.prepared_epoch = epoch = len(self.history)
        self.sampler.shuffle(epoch)
        steps = np.arange(epoch * self.steps_per_epoch, (epoch + 1) * self.steps_per_epoch)
        rates = np.outer([self.schedule(step) for step in steps.tolist()], self.peak_rates)
        progress = steps / (self.config.epochs * self.steps_per_epoch)
        copy_to_device(self.step_table, torch.from_numpy(np.column_stack([rates, progress])))
        self.batch_index.fill_(self.step_count % self.steps_per_epoch)
        self.model.train()

    def _train_steps(self, step_count: int, batch_size: int) -> None:
        for _ in range(step_count):
            torch.index_select(self.step_table, 0, self.batch_index, out=self.step_row)
            for buffer in self.progress_buffers:
                buffer.copy_(self.step_row[0, -1])
            self.train_step(*self.sampler.gather_batch(self.batch_index, batch_size))
            self.batch_index += 1

    def _evaluate(self) -> None:
        split = self.data.eval_split
        forward = partial(self._forward, compiled_size=get_eval_batch_size(split), bfloat16=False)
        self.eval_totals.copy_(compute_eval_totals(self.model, forward, split))

    def _collect_metrics(self) -> EpochMetrics:
        """Read and reset the totals of the epoch."""
        totals = torch.cat([self.train_totals, self.eval_totals]).tolist()
        loss, train_errors, top1_errors, top5_errors, retained = totals
        seconds, self.seconds = round(self.seconds, 4), 0.0
        self.train_totals.zero_()
        if not math.isfinite(loss + top1_errors):
            return EpochMetrics(None, None, None, None, None, seconds)
        train_size, eval_size = self.sampler.image_count, len(self.data.eval_split.labels)
        layer_count = len(list_spectral_layers(self.model))
        return EpochMetrics(
            train_loss=loss / train_size,
            train_error=100 * train_errors / train_size,
            eval_error=100 * top1_errors / eval_size,
            eval_top5=100 * top5_errors / eval_size,
            retained=retained / (layer_count * eval_size) if layer_count else None,
            seconds=seconds,
        )
