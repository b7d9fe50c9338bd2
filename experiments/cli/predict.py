"""sd-predict: each image's class, probability and uncertainty, as CSV."""

import argparse
import os
from pathlib import Path

from ..errors import check_number
from ..execution.allocator import retain_freed_memory
from ..execution.console import log_to_console
from .main import exit_on_error


def create_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description="Print each image's class, probability and uncertainty as CSV."
    )
    add = parser.add_argument
    add("checkpoint", type=Path, help="a file in <results_dir>/checkpoints, or its run's record")
    add("images", type=Path, nargs="+", help="image files, or directories of them")
    add("--samples", type=int, default=100, help="stochastic passes, or 0 for none (default: 100)")
    add("--device", default="auto", help="default: CUDA, or else MPS, or else the CPU")
    add("--allow", action="append", default=[], metavar="TARGET", help="a _target_ that you trust")
    add("--config-dir", "-cd", type=Path, default=Path(), help="where its module is (default: .)")
    add = parser.add_argument_group("for a checkpoint without its preprocessing").add_argument
    add("--data-dir", help="as sd-train's data_dir")
    add("--cache-dir", help="as sd-train's cache_dir")
    add("--dataset-path", help="as sd-train's dataset.path")
    return parser


def print_predictions(arguments: argparse.Namespace) -> None:
    import torch
    from tqdm import tqdm

    from ..execution.devices import resolve_device
    from ..execution.loading import extend_import_path
    from ..inference.loading import load_model
    from ..inference.prediction import list_image_files, predict_files
    from ..report.formats import format_csv

    device, paths = resolve_device(arguments.device), list_image_files(arguments.images)
    if arguments.allow:
        extend_import_path([arguments.config_dir.expanduser().resolve()])
    model = load_model(
        arguments.checkpoint,
        allow=arguments.allow,
        data_dir=arguments.data_dir,
        cache_dir=arguments.cache_dir,
        dataset_path=arguments.dataset_path,
    )
    torch.manual_seed(0)
    predictions = predict_files(model, paths, arguments.samples, device)
    rows: list[dict[str, object]] = [
        {
            "file": os.fsencode(path).decode(errors="backslashreplace"),
            "class": label,
            "probability": round(probability, 6),
            "uncertainty": None if uncertainty is None else float(f"{uncertainty:.4g}"),
        }
        for path, label, probability, uncertainty in tqdm(
            predictions, total=len(paths), disable=None, leave=False
        )
    ]
    print(format_csv(rows), end="")


def predict() -> None:
    arguments = create_parser().parse_intermixed_args()
    with exit_on_error(), log_to_console():
        check_number("--samples", arguments.samples, 0, integer=True)
        retain_freed_memory()
        print_predictions(arguments)
