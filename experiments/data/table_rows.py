"""Reading a CSV or TSV file, and matching its rows with image files."""

import csv
import io
import unicodedata
from collections import defaultdict
from pathlib import Path

from ..errors import InputError
from .resources import format_bytes

MAX_TABLE_BYTES = 100 * 2**20

Rows = list[list[str]]


class ImageIndex:
    """Finds images by their paths, with or without the directories and the suffix."""

    def __init__(self, root: Path, images_by_directory: dict[Path, list[Path]]) -> None:
        self.image_count = sum(map(len, images_by_directory.values()))
        self.entries: dict[str, list[tuple[list[str], Path]]] = defaultdict(list)
        for directory, images in images_by_directory.items():
            parents = list(map(_normalize_text, directory.relative_to(root).parts))
            for image in images:
                for key in (image.name, image.stem):
                    self.entries[_normalize_text(key)].append((parents, image))

    def find_images(self, cell: str) -> list[Path]:
        *cell_parents, name = cell.replace("\\", "/").split("/")
        cell_parents = [part for part in cell_parents if part.strip(".")]
        return [
            image
            for parents, image in self.entries.get(name, ())
            if all(a == b for a, b in zip(reversed(cell_parents), reversed(parents), strict=False))
        ]


def read_rows(path: Path) -> Rows:
    """The non-empty rows, padded to one width."""
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise InputError(f"{path} is over the limit of {format_bytes(MAX_TABLE_BYTES)} for a table")
    try:
        text = path.read_text("utf-8-sig")
        lines = text.split("\n", 100)[:100]
        delimiter = max("\t;,", key=lambda character: sum(character in line for line in lines))
        reader = csv.reader(
            io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True
        )
        rows = [cells for row in reader if any(cells := list(map(_normalize_text, row)))]
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"cannot read {path} as CSV in UTF-8: {error}") from error
    width = max(map(len, rows), default=0)
    return [row + [""] * (width - len(row)) for row in rows]


def match_file_column(
    path: Path, rows: Rows, index: ImageIndex, min_numeric_matches: int
) -> tuple[int, list[Path | None]] | None:
    """The index of the column that names the most images, and the image of each row.

    Row numbers and class indices can equal file stems by coincidence, so numeric columns rank
    last, and need `min_numeric_matches`.
    """
    matches, scores = {}, {}
    for column, cells in enumerate(zip(*rows, strict=True)):
        images = {cell: paths for cell in set(cells) if (paths := index.find_images(cell))}
        is_numeric = all(map(str.isdigit, images))
        if images and (not is_numeric or len(images) >= min_numeric_matches):
            matches[column] = [images.get(cell, []) for cell in cells]
            scores[column] = (not is_numeric, len(images))
    if not scores:
        return None
    best, *tied = (column for column, score in scores.items() if score == max(scores.values()))
    if conflicts := [column for column in tied if matches[column] != matches[best]]:
        raise InputError(f"{path}: columns {best + 1} and {conflicts[0] + 1} both name images")
    for row, candidates in zip(rows, matches[best], strict=True):
        if len(candidates) > 1:
            raise InputError(
                f"{path}: {row[best]!r} matches both {candidates[0]} and {candidates[1]}; "
                "write its directory and suffix in the table"
            )
    return best, [candidates[0] if candidates else None for candidates in matches[best]]


def _normalize_text(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip())
