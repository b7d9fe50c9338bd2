"""Making sure that the code in memory is the code on the disk, which is what gets hashed."""

import importlib
import sys
import time
from collections.abc import Iterable
from pathlib import Path

import psutil

from ..errors import InputError
from ..storage.code_version import COMPONENT_MODULES, is_built_in_module
from ..storage.sources import SourceFile

CLOCK_RESOLUTION = 1  # seconds, of a process's creation time

_loaded_mtimes: dict[str, float] = {}


def extend_import_path(directories: Iterable[Path]) -> None:
    sys.path += [str(directory) for directory in directories if str(directory) not in sys.path]
    importlib.invalidate_caches()


def reload_edited_modules(sources: dict[str, SourceFile]) -> None:
    """Reload the imported modules of `sources`, in order, if one was edited since its import.

    Only those of a user, a model or a control can be reloaded. An edit to another is refused.
    """
    mtimes = {name: source.path.stat().st_mtime for name, source in sources.items()}
    imported = [name for name in sources if name in sys.modules]
    edited = [name for name in imported if _may_be_edited(name, mtimes[name])]
    for name in edited:
        if not _is_reloadable(name):
            raise InputError(f"{sources[name].path} was edited after its import: restart Python")
    for name in filter(_is_reloadable, imported if edited else []):
        importlib.reload(sys.modules[name])
    _loaded_mtimes.update({name: mtimes[name] for name in imported})


def _may_be_edited(name: str, mtime: float) -> bool:
    if name in _loaded_mtimes:
        return mtime != _loaded_mtimes[name]
    start_time = psutil.Process().create_time()
    if _is_reloadable(name):  # a needless reload is harmless
        return mtime > start_time - CLOCK_RESOLUTION
    return start_time + CLOCK_RESOLUTION < mtime <= time.time()


def _is_reloadable(name: str) -> bool:
    return name.startswith(COMPONENT_MODULES) or not (
        is_built_in_module(name) or name == "__main__"
    )
