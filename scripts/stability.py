"""Whether any built-in regularizer collapses on a small data set. It needs the real MNIST.

Each run trains on the first images of the training split, and is scored on validation images.
"""

import argparse
import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from tqdm import tqdm

from sd_repro.experiments.cli.composer import Composer
from sd_repro.experiments.cli.composition import compose_run_config, compose_runtime_options
from sd_repro.experiments.config.schema import RunConfig
from sd_repro.experiments.data.cache import prepare_dataset
from sd_repro.experiments.execution.allocator import retain_freed_memory
from sd_repro.experiments.execution.defaults import resolve_mode
from sd_repro.experiments.execution.devices import resolve_device
from sd_repro.experiments.storage.provenance import get_device_name
from sd_repro.experiments.storage.records import is_at_chance
from sd_repro.experiments.training.batches import slice_examples
from sd_repro.experiments.training.context import RunContext
from sd_repro.experiments.training.evaluation import compute_error, compute_logits
from sd_repro.experiments.training.trainer import ExecutionMode, Trainer, TrainingData

from .timing import print_table

EVAL_SIZE = 1000


def train_and_score(config: RunConfig, data: TrainingData, mode: ExecutionMode) -> float:
    """The error in percent. Only the last epoch needs the whole evaluation split."""
    with RunContext(data.eval_split.labels.device).activate():
        trainer = Trainer(
            config, data._replace(eval_split=slice_examples(data.eval_split, 2)), mode
        )
        while not trainer.has_ended:
            trainer.train_epoch()
        predictions = compute_logits(trainer.model.eval(), data.eval_split).argmax(1)
        return 100.0 if trainer.has_diverged else compute_error(predictions, data.eval_split.labels)


def benchmark_stability(arguments: argparse.Namespace, overrides: Sequence[str]) -> None:
    overrides = ["split=val", "profile=short", *overrides]
    options = compose_runtime_options(*overrides)
    configs = [compose_run_config(*overrides, f"regularizer={n}") for n in arguments.regularizers]
    device, base = resolve_device(options.device), configs[0]
    dataset = prepare_dataset(base.dataset, "val", options.data_dir, options.cache_dir)
    train_split, eval_split = dataset.load(device)
    mode, class_count = resolve_mode(options, device, []), len(dataset.info.classes)
    # Every seed takes the next image count, so that the counts share the seeds among them.
    seeds = zip(range(arguments.seeds), itertools.cycle(arguments.images))
    runs = list(itertools.product(seeds, arguments.rates, configs))[:: arguments.stride]
    errors: dict[tuple[int, float], list[tuple[float, str]]] = defaultdict(list)
    for (seed, image_count), rate, config in tqdm(runs, disable=None):
        epochs = math.ceil(arguments.steps / max(1, round(image_count / config.batch_size)))
        config = replace(config, seed=seed, epochs=epochs, lr=rate * config.lr)
        splits = slice_examples(train_split, image_count), slice_examples(eval_split, EVAL_SIZE)
        error = train_and_score(config, TrainingData(*splits, class_count), mode)
        errors[image_count, rate].append((error, config.regularizer.name))
        if arguments.verbose:
            print(seed, image_count, rate, config.regularizer.name, error, flush=True)
    rows = [
        [*key, len(each), sum(is_at_chance(error, dataset.info) for error, _ in each), *max(each)]
        for key, each in sorted(errors.items())
    ]
    title = f"{base.model.name}, max_grad_norm={base.max_grad_norm}, on {get_device_name(device)}"
    header = ["Images", "Rate multiple", "Runs", "Collapsed", "Worst error (%)", "Its regularizer"]
    print_table(title, header, rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other arguments are overrides.")
    parser.add_argument("--seeds", type=int, default=12)
    parser.add_argument("--steps", type=int, default=60, help="the least number in a run")
    parser.add_argument("--images", type=int, nargs="+", default=[200, 201, 601, 2000, 2001, 5000])
    parser.add_argument("--rates", type=float, nargs="+", default=[1, 2], help="times the model's")
    parser.add_argument("--regularizers", nargs="+", default=Composer().list_options("regularizer"))
    parser.add_argument("--stride", type=int, default=1, help="train only every n-th run")
    parser.add_argument("--verbose", action="store_true", help="print each run's error")
    retain_freed_memory()
    benchmark_stability(*parser.parse_known_args())
