"""A directory tree, listed once and held in memory."""

import itertools
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from ..errors import InputError

MAX_FILES = 500_000


@dataclass(frozen=True)
class Directory:
    path: Path
    files: list[Path]
    children: dict[str, "Directory"]  # only those with a file somewhere below them

    def list_files(self) -> list[Path]:
        """The files at every depth."""
        nested_files = (file for child in self.children.values() for file in child.list_files())
        return [*self.files, *nested_files]

    def filter_files(self, predicate: Callable[[Path], bool]) -> "Directory":
        children = {name: child.filter_files(predicate) for name, child in self.children.items()}
        return create_directory(self.path, list(filter(predicate, self.files)), children)

    def skip_wrappers(self) -> "Directory":
        """Descend while there is one subdirectory, and it holds most of the files."""
        match list(self.children.values()):
            case [child] if len(child.list_files()) > len(self.files):
                return child.skip_wrappers()
        return self


def create_directory(path: Path, files: list[Path], children: dict[str, Directory]) -> Directory:
    return Directory(path, files, {n: c for n, c in children.items() if c.files or c.children})


def scan_directory(root: Path) -> Directory:
    """List the files that are not hidden. Symbolic links are followed, unless they form a cycle."""
    file_counter = itertools.count(1)

    def iterate_entries(path: Path) -> Iterator[tuple[str, bool]]:
        with os.scandir(path) as entries:
            for entry in entries:
                if entry.name.startswith(".") or entry.name in ("__MACOSX", "@eaDir"):
                    continue
                if not entry.is_dir() and next(file_counter) > MAX_FILES:
                    raise InputError(f"{root} has more than the limit of {MAX_FILES:,} files")
                yield entry.name, entry.is_dir()

    def scan_subtree(path: Path, ancestors: tuple[Path, ...]) -> Directory:
        entries, ancestors = sorted(iterate_entries(path)), (*ancestors, path.resolve())
        children = {
            name: scan_subtree(path / name, ancestors)
            for name, is_directory in entries
            if is_directory and (path / name).resolve() not in ancestors
        }
        files = [path / name for name, is_directory in entries if not is_directory]
        return create_directory(path, files, children)

    try:
        return scan_subtree(root, ())
    except OSError as error:
        raise InputError(f"cannot list {error.filename}: {error.strerror}") from error
