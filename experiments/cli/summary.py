"""sd-summary: any sweep as a table and a plot."""

import argparse
import gc
from collections.abc import Sequence
from pathlib import Path

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Transformer
from hydra.errors import HydraException

from ..errors import InputError
from ..storage.files import write_atomically

DEFAULT_DIRECTORY = "results/local"
NAME = "summary"  # of the output files, and of their default directory


def run_summary(arguments: Sequence[str]) -> None:
    options = _create_parser().parse_intermixed_args(arguments)
    directory, filter_arguments = options.directory, options.filters
    if "=" in directory and not Path(directory).expanduser().is_dir():
        directory, filter_arguments = DEFAULT_DIRECTORY, [directory, *filter_arguments]
    filters, baseline = _parse_filters(filter_arguments), _parse_filters(options.baseline)

    from ..report.formats import render_files
    from ..report.summary import format_text, summarize_sweep

    gc.disable()  # scanning the epochs of the records would take a third of the time
    try:
        output = summarize_sweep(Path(directory), filters, baseline, options.plot)
    finally:
        gc.enable()
    files = render_files(NAME, output) if options.output or options.plot else {}
    output_directory = (options.output or Path(directory) / NAME).expanduser()
    if files and output_directory.is_file():
        raise InputError(f"--output must be a directory, and {output_directory} is a file")
    for name, content in files.items():
        write_atomically(output_directory / name, content)
    print(format_text(output.tables[0]))
    if files:
        print("\nWritten:", *(output_directory / name for name in files), sep="\n  ")


def _create_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="sd-summary",
        description="Print the settings that vary among the runs, with the error over seeds.",
    )
    add = parser.add_argument
    add("directory", nargs="?", default=DEFAULT_DIRECTORY, help="default: %(default)s")
    add("filters", nargs="*", metavar="key=value", help="keep these runs; a,b means either value")
    add("--plot", metavar="KEY", help="plot the error against this setting")
    add(
        "--baseline",
        metavar="key=value",
        action="append",
        default=[],
        help="add paired differences to these runs, with 95%% intervals; may be repeated",
    )
    add(
        "--output",
        metavar="DIR",
        type=Path,
        help=f"write Markdown, CSV, LaTeX and the plot here; with --plot, <directory>/{NAME}",
    )
    return parser


def _parse_filters(arguments: Sequence[str]) -> dict[str, list[object]]:
    """Values have the syntax of a sweep's overrides."""
    filters: dict[str, list[object]] = {}
    for argument in arguments:
        try:
            [override] = OverridesParser.create().parse_overrides([argument])
            is_sweep = override.is_sweep_override()
            values = override.sweep_iterator(Transformer.encode) if is_sweep else [override.value()]
            key = override.key_or_group.removesuffix(".name")
            filters.setdefault(key, []).extend(values)
        except HydraException as error:
            raise InputError(f"expected key=value or key=a,b, got {argument!r}") from error
        if override.is_delete() or any(isinstance(value, dict) for value in filters[key]):
            raise InputError(f"expected key=value or key=a,b, got {argument!r}")
    return filters
