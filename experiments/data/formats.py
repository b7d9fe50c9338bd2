"""Choosing the reader for `dataset.path`."""

import zipfile
from pathlib import Path

from ..errors import InputError
from .array_reader import ArrayReader, is_array_file
from .directories import scan_directory
from .image_files import is_image_file
from .image_reader import ImageReader
from .label_tables import is_table_file
from .names import format_names
from .readers import Reader

EXPECTED_INPUT = "expected an .npz file, or a directory of images or of .npy, .npz or IDX files"

_ARCHIVE_SUFFIXES = (".zip", ".tar", ".tgz", ".gz", ".bz2", ".xz", ".zst", ".7z", ".rar")


def create_reader(
    root: Path, channel_axis: str | None, layout: str | None, label_column: str | None
) -> Reader:
    if not root.exists():
        raise InputError(f"{root} does not exist")
    if root.is_dir():
        tree = scan_directory(root)
        files = tree.list_files()
        array_paths = list(filter(is_array_file, files))
        image_directories = {path.parent for path in files if is_image_file(path)}
        has_labels = len(image_directories) > 1 or layout or any(map(is_table_file, files))
        if image_directories and (has_labels or not array_paths):  # else they are previews
            return ImageReader(tree, layout, label_column)
        if not array_paths:
            raise InputError(f"{root} holds {_describe_files(files)}")
    elif root.suffix.lower() == ".npz" or _contains_only_arrays(root):
        array_paths = [root]
    elif root.suffix.lower() in _ARCHIVE_SUFFIXES and not is_array_file(root):
        raise InputError(f"{root} is an archive; unpack it, and pass the directory")
    else:
        raise InputError(f"cannot read a single {root.suffix} file, {root}; {EXPECTED_INPUT}")
    if layout is not None or label_column is not None:
        raise InputError(f"{root} holds arrays, so dataset.layout and label_column must be null")
    return ArrayReader(root, array_paths, channel_axis)


def _contains_only_arrays(path: Path) -> bool:
    """Whether `path` is an .npz file under another suffix."""
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return all(name.endswith(".npy") for name in archive.namelist())


def _describe_files(paths: list[Path]) -> str:
    suffixes = {path.suffix.lower() or "no suffix" for path in paths}
    if archives := [path.name for path in paths if path.suffix.lower() in _ARCHIVE_SUFFIXES]:
        return f"archives ({format_names(archives)}); unpack them, and pass the directory"
    if suffixes:
        return f"unsupported files ({format_names(suffixes)}); {EXPECTED_INPUT}"
    return f"no files; {EXPECTED_INPUT}"
