"""Whole networks beside other training loops, and the time that the layer adds to them."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product, zip_longest
from typing import NamedTuple

import torch
from torch import nn

from sd_repro.experiments.cli.composition import compose_run_config
from sd_repro.experiments.config.cost import list_sample_counts
from sd_repro.experiments.data.cache import Examples
from sd_repro.experiments.execution.allocator import retain_freed_memory
from sd_repro.experiments.execution.defaults import (
    LARGE_NETWORK_GROUP_SIZE,
    SMALL_NETWORK_GROUP_SIZE,
)
from sd_repro.experiments.measurements.overhead import measure_overhead
from sd_repro.experiments.measurements.sampling import measure_sampling
from sd_repro.experiments.training.context import RunContext
from sd_repro.experiments.training.network import build_network
from sd_repro.experiments.training.trainer import ExecutionMode, Trainer, TrainingData
from sd_repro.experiments.training.verification import verify_mode

from . import peers
from .timing import (
    Workload,
    benchmark_interleaved,
    isolate_in_processes,
    print_table,
    time_workload,
)


class Case(NamedTuple):
    model: str
    channels: int
    image_count: int  # in a timed epoch
    optimizer: str = "sgd"


CPU_CASES = [
    Case("lenet", 1, 4000), Case("lenet", 3, 4000), Case("nin", 3, 400), Case("resnet164", 3, 100)
]  # fmt: skip
ADAMW_CASE = Case("lenet", 3, 4000, "adamw")
GPU_CASES = [Case("lenet", 3, 50_000), Case("nin", 3, 10_000), Case("resnet164", 3, 2000)]
FASTEST_MODE = ExecutionMode(bfloat16=True, compiled=True, cuda_graphs=True)
PAPER_IMAGES = 200 * 50_000  # in a run on CIFAR-10


def generate_data(case: Case, device: torch.device, eval_size: int = 2) -> TrainingData:
    images = torch.randn(case.image_count, 32, 32, case.channels, device=device).half()
    labels = torch.arange(case.image_count, device=device) % 10
    torch.get_device_module(device).synchronize()
    return TrainingData(
        Examples(images, labels), Examples(images[:eval_size], labels[:eval_size]), 10
    )


def create_group_epoch(
    case: Case,
    device: torch.device,
    mode: ExecutionMode,
    group_size: int = 1,
    regularizers: Sequence[str] = ("none",),
) -> Workload:
    """An epoch of each run of a group. On a GPU it includes the evaluation, unlike the peers'."""
    retain_freed_memory()
    torch.backends.cudnn.benchmark = True
    data = generate_data(case, device, case.image_count // 5 if device.type == "cuda" else 2)
    overrides = f"model={case.model}", f"optimizer={case.optimizer}"
    configs = [compose_run_config(*overrides, f"regularizer={name}") for name in regularizers]
    if any(verify_mode(config, data, mode) != mode for config in configs):
        raise RuntimeError(f"{mode} fails its verification in {case.model}")
    runs = []
    for seed in range(group_size):
        with (context := RunContext(device)).activate():
            config = replace(configs[seed % len(configs)], seed=seed, lr=0.001, epochs=10**6)
            runs.append((context, Trainer(config, data, mode)))

    def iterate_epoch(context: RunContext, trainer: Trainer) -> Iterator[None]:
        epoch = len(trainer.history)
        while len(trainer.history) == epoch:
            coroutine, result = trainer.advance(), object()
            while result is not None:
                with context.activate():
                    result = next(coroutine, None)
                yield

    def train_epoch() -> None:
        for _ in zip_longest(*(iterate_epoch(*run) for run in runs)):
            pass

    if device.type == "cuda":  # the second epoch captures the last graph
        train_epoch()
        torch.cuda.empty_cache()
    return train_epoch


def create_peer_epoch(case: Case, device: torch.device, worker_count: int | None) -> Workload:
    """The stock loop with `worker_count` loader processes, or with None the tuned loop."""
    torch.backends.cudnn.benchmark = True
    config = compose_run_config(f"model={case.model}", "regularizer=none")
    network = build_network(config, case.channels, 10)
    assert isinstance(network, nn.Sequential)
    model = peers.convert_to_stock_network(network)
    if worker_count is None:
        return peers.create_tuned_epoch(model, *generate_data(case, device).train_split)
    images = peers.StockImages(case.image_count, case.channels)
    return peers.create_stock_epoch(model, images, worker_count, device, case.optimizer)


class Candidate(NamedTuple):
    case: Case
    name: str
    factory: Callable[[], Workload]
    run_count: int = 1


def list_candidates(device: torch.device) -> Iterator[Candidate]:
    for case in GPU_CASES if device.type == "cuda" else [*CPU_CASES, ADAMW_CASE]:
        ours = partial(create_group_epoch, case, device)
        is_lenet = case.model == "lenet"
        # On a CPU, loading takes a hundredth of a step, except in LeNet.
        for count in [8] if device.type == "cuda" else [0, 2] if is_lenet else [0]:
            factory = partial(create_peer_epoch, case, device, count)
            yield Candidate(case, f"Stock loop, {count} workers", factory)
        if device.type != "cuda" or is_lenet:
            yield Candidate(case, "Ours, eager float32", partial(ours, ExecutionMode()))
        if device.type != "cuda":
            continue
        if is_lenet:
            yield Candidate(case, "Tuned loop", partial(create_peer_epoch, case, device, None))
            yield Candidate(case, "Ours, one run", partial(ours, FASTEST_MODE))
        size = SMALL_NETWORK_GROUP_SIZE if is_lenet else LARGE_NETWORK_GROUP_SIZE
        yield Candidate(case, f"Ours, {size} runs", partial(ours, FASTEST_MODE, size), size)


def benchmark_epochs(
    device: torch.device, before_timing: Callable[[], object] = lambda: None, timeout: float = 600
) -> None:
    """Each candidate has its own process, because our allocator setting would help a peer too."""
    candidates = {f"{each.case}: {each.name}": each for each in list_candidates(device)}
    # A GPU's candidates all compile at once. A CPU's memory holds only those of one case.
    batches: dict[object, dict[str, Callable[[], Workload]]] = defaultdict(dict)
    for key, candidate in candidates.items():
        batches[None if device.type == "cuda" else candidate.case][key] = candidate.factory
    durations: dict[str, float] = {}
    for factories in batches.values():
        with isolate_in_processes(factories, timeout) as workloads:
            before_timing()
            durations |= benchmark_interleaved(workloads, rounds=3)
    speeds = {
        each: durations[key] / (each.case.image_count * each.run_count)
        for key, each in candidates.items()
        if key in durations
    }
    rows = []
    for (case, name, *_), speed in speeds.items():
        stock = [s for c, s in speeds.items() if c.case == case and c.name.startswith("Stock")]
        ratio = min(stock, default=float("nan")) / speed
        rows.append(
            [
                f"{case.model}, {case.optimizer}",
                case.channels,
                name,
                1e6 * speed,
                PAPER_IMAGES * speed,
                ratio,
            ]
        )
    header = ["Network", "Channels", "Loop", "µs per image", "Seconds per 200 epochs"]
    print_table("Training", [*header, "Stock loop over it"], rows)


def benchmark_overhead(device: torch.device) -> None:
    rows = []
    for case, threshold in product(CPU_CASES, ("tau=0.3", "eta=0.3")):
        config = compose_run_config(f"model={case.model}", f"regularizer.{threshold}")
        if case.model == "resnet164" and device.type == "cpu":
            config = replace(config, batch_size=20)
        data = generate_data(case._replace(image_count=200), device)
        values = measure_overhead(config, data, rounds=40 if case.model == "lenet" else 7)
        rows.append([*case[:2], threshold, values.train.percent, values.test.percent])
    header = ["Network", "Channels", "Threshold", "Training (%)", "Test (%)"]
    print_table("The time that the layer adds at its default site", header, rows)


def benchmark_sampling(device: torch.device) -> None:
    """Table VI's measurement, scaled up from 1,000 images and 1,000 samples."""
    model = build_network(compose_run_config("model=nin"), 3, 10).to(device)
    split = generate_data(Case("nin", 3, 1000), device).train_split

    def sample(count: int) -> object:
        return measure_sampling(model, split, count, (), lambda name, compute: compute())

    sample(10)
    scale = 10 * sum(list_sample_counts(10_000)) / sum(list_sample_counts(1000))
    seconds = time_workload(partial(sample, 1000))
    print_table(
        "Table VI in NiN", ["Seconds", "Scaled to 10,000 of each"], [[seconds, scale * seconds]]
    )
