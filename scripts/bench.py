"""Times this project beside each peer, and prints Markdown. Run it on an idle machine."""

import argparse
from collections.abc import Callable, Iterable

import torch

from sd_repro.experiments.execution.allocator import retain_freed_memory

from . import commands, endurance, inference, layer, networks, preprocessing
from .timing import print_machine

Benchmarks = dict[str, Callable[[torch.device], None]]

DEFAULT_BENCHMARKS: Benchmarks = {
    "layer": layer.benchmark_layer,
    "wide": layer.benchmark_layer_variants,
    "epochs": networks.benchmark_epochs,
    "overhead": networks.benchmark_overhead,
    "mc_predict": layer.benchmark_mc_predict,
    "baselines": inference.benchmark_baselines,
    "inference": inference.benchmark_inference,
    "preprocessing": preprocessing.benchmark_preprocessing,
    "commands": commands.benchmark_commands,
}
BENCHMARKS = DEFAULT_BENCHMARKS | {
    "kills": endurance.benchmark_kills,
    "svhn": endurance.benchmark_svhn,
}


def run_benchmarks(names: Iterable[str], device: torch.device) -> None:
    retain_freed_memory()  # for the peers too, except the training loops, in their own processes
    print_machine(device)
    for name in names:
        BENCHMARKS[name](device)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names", nargs="*", help=f"of {', '.join(BENCHMARKS)}; default: all but the last two"
    )
    parser.add_argument("--device", default="cpu", type=torch.device)
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(BENCHMARKS):
        parser.error(f"unknown benchmarks: {', '.join(unknown)}")
    run_benchmarks(arguments.names or DEFAULT_BENCHMARKS, arguments.device)
