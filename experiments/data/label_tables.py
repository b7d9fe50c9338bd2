"""Taking labels and splits from the tables that accompany a directory of images."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from ..errors import InputError
from ..formatting import format_count
from .names import LABEL_WORDS, format_names, parse_split, parse_words
from .table_rows import ImageIndex, Rows, match_file_column, read_rows

_LABEL_COLUMNS = {*LABEL_WORDS, "class", "category"}
_SPLIT_COLUMNS = {"split", "set", "subset", "partition", "usage", "data set", "dataset"}
_MISSING_VALUES = {"", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "\\N", "-", "?"}


class Annotation(NamedTuple):
    label: str
    split: str | None


def is_table_file(path: Path) -> bool:
    """A competition's sample submission has the form of a label table, with dummy labels."""
    return path.suffix.lower() in (".csv", ".tsv") and "submission" not in path.name.lower()


@dataclass
class LabelTables:
    """The tables `paths` below `root`, which are opened only if `annotations` is used."""

    root: Path
    paths: list[Path]
    images: list[Path]
    label_column: str | None = None
    accept_any_name: bool = True  # whether a table's only other column counts as its labels
    notes: dict[Path, str] = field(default_factory=dict, init=False)  # for each table with labels

    @cached_property
    def annotations(self) -> dict[Path, Annotation]:
        annotations: dict[Path, Annotation] = {}
        get_index = cache(self._create_index)
        for path in self.paths:
            index = get_index(path.parent, parse_split(path.stem))
            for image, (label, split) in self._read_annotations(path, index):
                previous, prefix = annotations.get(image), f"{path}: {image.name}"
                if previous and previous.label != label:
                    raise InputError(f"{prefix} has two labels, {previous.label!r} and {label!r}")
                if previous and split and previous.split not in (None, split):
                    raise InputError(f"{prefix} is in both {previous.split} and {split}")
                if split or not previous:
                    annotations[image] = Annotation(label, split)
        return annotations

    @cached_property
    def _images_by_directory(self) -> dict[Path, list[Path]]:
        groups = defaultdict(list)
        for image in self.images:
            groups[image.parent].append(image)
        return groups

    def _create_index(self, table_directory: Path, table_split: str | None) -> ImageIndex:
        """Splits often reuse file names, so `train.csv` or `train/x.csv` covers only `train/`."""
        groups = self._images_by_directory
        directories = [d for d in groups if d.is_relative_to(table_directory)] or list(groups)
        split_directories = [
            directory
            for directory in directories
            if table_split
            and table_split in map(parse_split, directory.relative_to(self.root).parts)
        ]
        return ImageIndex(self.root, {d: groups[d] for d in split_directories or directories})

    def _read_annotations(self, path: Path, index: ImageIndex) -> list[tuple[Path, Annotation]]:
        rows, table_split = read_rows(path), parse_split(path.stem)
        min_numeric_matches = 1 if table_split else min(index.image_count // 2, 1000)
        if not (match := match_file_column(path, rows, index, min_numeric_matches)):
            return []
        file_index, images = match
        first_match = next(number for number, image in enumerate(images) if image)
        header = _find_header(rows[:first_match], file_index)
        body = rows[rows.index(header) + 1 if header else first_match :]
        columns = {
            column: header[column] if header else ""
            for column, cells in enumerate(zip(*body, strict=True))
            if column != file_index and (header[column] if header else any(cells))
        }
        split_index = _find_split_column(columns, body)
        columns = {column: name for column, name in columns.items() if column != split_index}
        if (label_index := self._find_label_column(path, columns)) is None:
            return []
        annotations = []
        for row, image in zip(rows, images, strict=True):
            if image and row[label_index] not in _MISSING_VALUES:
                split = table_split if split_index is None else parse_split(row[split_index])
                if split_index is not None and not split:
                    raise InputError(
                        f"{path}: unknown split {row[split_index]!r}; expected train, val or test"
                    )
                annotations.append((image, Annotation(_parse_label(row[label_index], path), split)))
        column_name = repr(header[label_index]) if header else label_index + 1
        self.notes[path] = f"labels are from column {column_name} of {path.relative_to(self.root)}"
        if count := len(body) - len(annotations):
            self.notes[path] += f", without {format_count(count, 'row')} with no image or no label"
        return annotations

    def _find_label_column(self, path: Path, columns: dict[int, str]) -> int | None:
        if self.label_column is not None:
            expected = self.label_column.casefold()
            return next((i for i, name in columns.items() if name.casefold() == expected), None)
        candidates = [
            index
            for index, name in columns.items()
            if (words := set(parse_words(name)) - {"id", "name"}) and words <= _LABEL_COLUMNS
        ]
        if not candidates and self.accept_any_name:
            candidates = list(columns)
        if len(candidates) > 1:
            names = [columns[index] for index in candidates if columns[index]]
            choices = f"one of {format_names(names, 20)}" if names else "a name in a header row"
            raise InputError(
                f"{path}: cannot identify the labels; set dataset.label_column to {choices}"
            )
        return candidates[0] if candidates else None


def _find_header(rows: Rows, file_index: int) -> list[str]:
    """A title may precede the header, and rows for missing images may follow it."""
    candidates = [row for row in rows if row[file_index] and sum(map(bool, row)) > 1]
    return max(
        candidates,
        key=lambda row: len({cell for cell in row if any(map(str.isalpha, cell))}),
        default=[],
    )


def _find_split_column(columns: dict[int, str], rows: Rows) -> int | None:
    """A column named `dataset` may also name each image's origin, so the values must fit too."""
    for index, name in columns.items():
        is_split_name = " ".join(parse_words(name)) in _SPLIT_COLUMNS
        if is_split_name and any(map(parse_split, {row[index] for row in rows})):
            return index
    return None


def _parse_label(cell: str, path: Path) -> str:
    """Spreadsheets and data frames write the class index 3 as 3.0."""
    if not re.fullmatch(r"-?\d+\.\d+([eE][-+]?\d+)?", cell):
        return cell
    if not float(cell).is_integer():
        raise InputError(f"{path}: the labels include fractions, such as {cell}; expected classes")
    return str(int(float(cell)))
