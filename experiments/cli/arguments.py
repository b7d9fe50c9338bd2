"""Command lines that Hydra's parser would reject, though their meaning is clear."""

import argparse
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from hydra.core.override_parser.types import Quote, QuotedString

PATH_KEYS = ("dataset.path", "data_dir", "cache_dir", "results_dir", "choices")


def normalize_arguments(arguments: Sequence[str]) -> tuple[list[str], list[Path]]:
    """The arguments for Hydra, and the config directories among them.

    Flags may stand between overrides, `--config-dir` may repeat, `--cfg` alone means
    `--cfg job --resolve`, and paths need no quotes.
    """
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("-cd", "--config-dir", action="append", default=[], type=Path)
    known, others = parser.parse_known_args(arguments)
    is_sweep = bool({"-m", "--multirun"} & set(others))
    flags = [argument for argument in others if not _is_override(argument)]
    overrides = [quote_path(argument, is_sweep) for argument in others if _is_override(argument)]
    for index, flag in enumerate(flags):
        if flag in ("-c", "--cfg") and not {"job", "hydra", "all"} & set(flags[index + 1 :]):
            flags[index + 1 : index + 1] = ["job", "--resolve"]
    directories = [directory.expanduser().resolve() for directory in known.config_dir]
    if directories:
        flags.append(f"--config-dir={directories[0]}")
    if directories[1:]:  # Hydra's flag takes only one
        overrides.append(format_search_path(directories[1:]))
    return [*overrides, *flags], directories


def quote_path(override: str, is_sweep: bool = False) -> str:
    """Hydra's grammar rejects many characters of paths, such as brackets and accents."""
    key, _, value = override.partition("=")
    if key not in PATH_KEYS or value == "null" or value.startswith(("'", '"')):
        return override
    return f"{key}=" + ",".join(map(_quote, value.split(",") if is_sweep else [value]))


def format_search_path(directories: Sequence[Path]) -> str:
    return f"hydra.searchpath=[{','.join(_quote(f'file://{path}') for path in directories)}]"


def unquote_path(override: str) -> str:
    """Undo `quote_path` where Hydra does not need the quotes."""
    return re.sub(rf"^({'|'.join(PATH_KEYS)})='([\w./-]+)'$", r"\1=\2", override)


def format_command(arguments: Sequence[str]) -> str:
    return shlex.join(map(unquote_path, arguments))


def _quote(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def _is_override(argument: str) -> bool:
    return "=" in argument and not argument.startswith("-")
