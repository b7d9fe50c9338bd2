"""Checkpoints: tensors and plain values, which load with `weights_only=True`."""

import io
import logging
import pickle
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..errors import InputError
from .files import rename_with_suffix, write_atomically
from .record_files import NewerFormatError

logger = logging.getLogger(__name__)

FORMAT = 2
# What unpickling a NumPy scalar or array calls. A module's extra state may hold one.
NUMPY_GLOBALS: list[Any] = [
    np.float64().__reduce__()[0],
    np.empty(0).__reduce__()[0],
    np.ndarray,
    np.dtype,
    *{type(np.dtype(code)) for code in "?bhilqBHILQefdFD"},
]


def save_checkpoint(path: Path, state: Mapping[str, object]) -> None:
    write_atomically(path, _serialize({"format": FORMAT, **state}))


class DamagedCheckpointError(InputError):
    pass


def read_checkpoint(path: Path) -> dict[str, Any]:
    """The checkpoint in the current format. No file changes."""
    content = path.read_bytes()
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if archive.testzip():  # torch.load does not verify the checksums
                raise ValueError("checksum mismatch")
        state: dict[str, Any] = _deserialize(content)
        file_format = int(state["format"])
    except pickle.UnpicklingError as error:
        names = ", ".join(torch.serialization.get_unsafe_globals_in_checkpoint(path))
        raise InputError(f"{path} holds objects that are unsafe to load: {names}") from error
    except Exception as error:  # damage can raise any type
        raise DamagedCheckpointError(f"{path} is damaged, or is no checkpoint ({error})") from error
    if file_format > FORMAT:
        raise NewerFormatError(path, file_format, FORMAT)
    if file_format == 1 and "trainer" in state:  # it held SGD's momentum buffers in a list
        buffers = dict(
            enumerate({"momentum_buffer": b} for b in state["trainer"].pop("velocities"))
        )
        state["trainer"]["optimizer"] = {"state": buffers} if buffers else None
    return state


def load_checkpoint(path: Path) -> dict[str, Any] | None:
    """For resuming: None if the file is absent, or damaged. A damaged file is renamed."""
    for temporary_path in path.parent.glob(f".{path.name}.*.partial"):  # of a killed job
        temporary_path.unlink()
    try:
        return read_checkpoint(path) if path.exists() else None
    except DamagedCheckpointError as error:
        name = rename_with_suffix(path, "damaged").name
        logger.warning("%s; it is now %s, and its run restarts", error, name)
        return None


def check_extra_state(model_state: Mapping[str, object]) -> None:
    """Refuse a module's extra state that `load_checkpoint` could not restore."""
    for key, value in model_state.items():
        try:
            if not isinstance(value, torch.Tensor):
                _deserialize(_serialize(value))
        except (pickle.PickleError, TypeError, AttributeError) as error:
            raise InputError(
                f"cannot checkpoint {key} = {value!r}: extra state must consist of tensors, "
                "NumPy arrays, numbers, strings, lists and dicts"
            ) from error


def _serialize(value: object) -> bytes:
    buffer = io.BytesIO()
    torch.save(value, buffer)
    return buffer.getvalue()


def _deserialize(content: bytes) -> Any:
    with torch.serialization.safe_globals(NUMPY_GLOBALS):
        return torch.load(io.BytesIO(content), "cpu", weights_only=True)
