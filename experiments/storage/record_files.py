"""Records as JSON files.

Format 2 adds the status "collapsed" and optional keys to format 1, so one reader serves both.
"""

import json
import logging
from pathlib import Path
from typing import Any

import msgspec

from ..config.schema import Tree
from ..config.serialization import parse_config, serialize_config
from ..config.trees import omit_keys
from ..errors import InputError
from .files import rename_with_suffix, write_atomically
from .records import (
    MeasurementRecord,
    OverheadValues,
    RunRecord,
    SamplingValues,
    SpectrumValues,
)

logger = logging.getLogger(__name__)

Record = RunRecord | MeasurementRecord[Any]

FORMAT = 2
MEASUREMENT_SCHEMAS = {
    "sampling": MeasurementRecord[SamplingValues],
    "spectrum": MeasurementRecord[SpectrumValues],
    "overhead": MeasurementRecord[OverheadValues],
}
# The stored names of PhaseTiming's fields. `with` is a Python keyword.
TIMING_KEYS = {"with_regularizer": "with", "without_regularizer": "without", "percent": "percent"}


class NewerFormatError(InputError):
    def __init__(self, path: Path, file_format: int, supported_format: int) -> None:
        super().__init__(
            f"{path} has format {file_format}, and this version reads up to {supported_format}: "
            "upgrade spectral-dropout"
        )


def serialize_record(record: Record) -> Tree:
    tree = msgspec.to_builtins(omit_keys(vars(record), "config", "date"))
    head = {"format": FORMAT, "config": serialize_config(record.config)}
    if isinstance(record, RunRecord):
        head |= {"status": record.status, f"{record.config.split}_error": record.error}
    elif record.kind == "overhead":
        tree["values"] = {
            phase: {TIMING_KEYS[field]: value for field, value in timing.items()}
            for phase, timing in tree["values"].items()
        }
    serialized: Tree = json.loads(json.dumps(head | tree, allow_nan=False))
    return serialized | {"date": record.date.isoformat()}


def parse_record(tree: Tree) -> Record:
    tree = tree | {"config": parse_config(tree["config"])}
    if "kind" not in tree:
        if not tree["history"]:
            raise ValueError("the history is empty")
        return msgspec.convert(tree, RunRecord)
    if tree["kind"] == "overhead":
        tree["values"] = {
            phase: {field: timing[key] for field, key in TIMING_KEYS.items()}
            for phase, timing in tree["values"].items()
        }
    record: Record = msgspec.convert(tree, MEASUREMENT_SCHEMAS[tree["kind"]])
    return record


def read_record(path: Path) -> Record | None:
    """None if the file is absent or, with a warning, damaged."""
    try:
        tree = msgspec.json.decode(path.read_bytes())
        if tree["format"] > FORMAT:
            raise NewerFormatError(path, tree["format"], FORMAT)
        return parse_record(tree)
    except FileNotFoundError:
        return None
    except NewerFormatError:
        raise
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        logger.warning("%s is damaged and is ignored (%s: %s)", path, type(error).__name__, error)
        return None


def write_record(path: Path, record: Record) -> None:
    """A damaged file at `path` is renamed, not overwritten."""
    if path.exists() and read_record(path) is None:
        rename_with_suffix(path, "damaged")
    write_atomically(path, json.dumps(serialize_record(record), indent=1).encode() + b"\n")
