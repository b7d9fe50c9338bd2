"""Reading a directory of image files, labelled by their paths or by tables."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Literal

from tqdm import tqdm

from ..errors import InputError
from ..formatting import format_count
from .directories import Directory
from .image_files import decode_image, is_image_file, read_header
from .images import Array, Part
from .label_tables import LabelTables, is_table_file
from .layouts import (
    Labels,
    check_classes,
    compile_layout,
    find_classes,
    find_splits,
    label_nested_splits,
    select_split_names,
)
from .masks import remove_masks
from .names import format_names
from .readers import RawSplit, check_image_count


class ImageReader:
    def __init__(self, tree: Directory, layout: str | None, label_column: str | None) -> None:
        self.root, self.label_column = tree.path, label_column
        self.notes: list[str] = []
        self.target_depth: Literal[8, 16] = 8
        self.examples_by_depth: dict[int, Path] = {}
        files, images = tree.list_files(), tree.filter_files(is_image_file)
        table_paths = list(filter(is_table_file, files))
        self.paths = [*images.list_files(), *table_paths]
        pattern = None if layout is None else compile_layout(layout)
        if pattern and label_column and "label" in pattern.groupindex:
            raise InputError("dataset.layout has a LABEL, so dataset.label_column must be null")
        if pattern:
            images = images.filter_files(lambda path: bool(self._match_path(pattern, path)))
            if not images.list_files():
                example = self.paths[0].relative_to(self.root)
                raise InputError(f"dataset.layout={layout!r} matches no image, such as {example}")
        images = remove_masks(images)
        self.tables = LabelTables(self.root, table_paths, images.list_files(), label_column)
        labels = self._apply_layout(images, pattern) if pattern else self._infer_layout(images)
        self.labels = self._select_parts(labels, images)
        self.has_test = "test" in self.labels
        self.notes += self.tables.notes.values()
        used_paths = set(self.tables.notes).union(*self.labels.values())
        if ignored := [path for path in files if path not in used_paths]:
            example = next(filter(is_image_file, ignored), ignored[0]).relative_to(self.root)
            self.notes.append(f"ignored {format_count(len(ignored), 'file')}, such as {example}")
        self.notes = list(map(_normalize_name, self.notes))

    def read_split(self, part: Part) -> RawSplit:
        paths = sorted(self.labels[part])
        headers = [read_header(path) for path in tqdm(paths, disable=None, leave=False)]
        self.examples_by_depth |= {h.bit_depth: p for h, p in zip(headers, paths, strict=True)}
        if 32 in self.examples_by_depth and len(self.examples_by_depth) > 1:
            depth = min(self.examples_by_depth)
            raise InputError(
                f"{self.examples_by_depth[32]} has 32-bit pixels, which have no fixed scale, and "
                f"{self.examples_by_depth[depth]} has {depth}-bit pixels; save all with one type"
            )
        # Dividing by 257 would alter the rounding, and so the fingerprint, of a PGM collection.
        if part == "train" and {(h.bit_depth, h.format) for h in headers} == {(16, "PPM")}:
            self.target_depth = 16

        def iterate_batches() -> Iterator[Array]:
            for path in tqdm(paths, disable=None, leave=False):
                yield decode_image(path, self.target_depth)

        name = f"the {part} split of {self.root}"
        labels = [_normalize_name(self.labels[part][path]) for path in paths]
        sizes = {header.size for header in headers}
        return RawSplit(name, name, labels, sizes, iterate_batches, self.target_depth)

    def _match_path(self, pattern: re.Pattern[str], path: Path) -> re.Match[str] | None:
        return pattern.fullmatch(path.relative_to(self.root).as_posix())

    def _apply_layout(self, images: Directory, pattern: re.Pattern[str]) -> dict[str, Labels]:
        matches_by_split: dict[str, dict[Path, re.Match[str]]] = {}
        for path in images.list_files():
            match = self._match_path(pattern, path)
            assert match, "`images` holds only the matching paths"
            matches_by_split.setdefault(match.groupdict().get("split", "train"), {})[path] = match
        labels: dict[str, Labels] = {}
        for split, name in select_split_names(matches_by_split, self.root).items():
            if "label" in pattern.groupindex:
                labels[split] = {p: match["label"] for p, match in matches_by_split[name].items()}
            else:
                self._add_table_labels(labels, split, list(matches_by_split[name]))
        return labels

    def _infer_layout(self, images: Directory) -> dict[str, Labels]:
        top = images.skip_wrappers()
        splits = find_splits(top)
        if not splits and self.label_column is None and (labels := label_nested_splits(top)):
            return labels
        labels = {}
        for split, directory in (splits or {"train": top}).items():
            known_classes = set(labels.get("train", {}).values())
            classes = {} if self.label_column else find_classes(directory, known_classes)
            if classes:
                labels[split] = {f: name for name, c in classes.items() for f in c.list_files()}
                if split == "train":
                    check_classes(classes, self.root, splits.get("train"))
                    self._check_tables_agree(labels[split])
                    self._note_merged_directories(classes)
            elif "test" not in labels:
                self._add_table_labels(labels, split, directory.list_files())
                if split != "train" and split not in labels:
                    self.notes.append(f"{directory.path.name} has no labels, so it is not used")
        return labels

    def _add_table_labels(self, labels: dict[str, Labels], split: str, paths: list[Path]) -> None:
        """A table may also move images from the training directory to another split."""
        for path in paths:
            if annotation := self.tables.annotations.get(path):
                target = (annotation.split or split) if split == "train" else split
                labels.setdefault(target, {})[path] = annotation.label

    def _check_tables_agree(self, labels: Labels) -> None:
        """Directories are not classes if a table's labels group the images differently."""
        tables = replace(self.tables, accept_any_name=False)
        try:
            pairs = {(labels[p], a.label) for p, a in tables.annotations.items() if p in labels}
        except InputError:  # the tables hold something other than one label per image
            return
        if len(pairs) > min(len({name for name, _ in pairs}), len({label for _, label in pairs})):
            raise InputError(
                f"the directories {format_names(set(labels.values()))} in {self.root} contradict "
                f"a table ({next(iter(tables.notes.values()))}). To use the table, set "
                "dataset.label_column to that column; to use the directories, set dataset.layout"
            )

    def _note_merged_directories(self, classes: dict[str, Directory]) -> None:
        for name, directory in classes.items():
            if (count := len(directory.skip_wrappers().children)) > 1:
                self.notes.append(
                    f"subdirectories share their class, such as the {count} in {name}"
                )
                return

    def _select_parts(self, labels: dict[str, Labels], images: Directory) -> dict[Part, Labels]:
        if "train" not in labels:
            example = images.list_files()[-1].relative_to(self.root)
            column = f"the column {self.label_column!r}" if self.label_column else "their labels"
            raise InputError(
                f"the training images in {self.root}, such as {example}, have no labels. Expected "
                f"two or more class directories, a CSV file with their names and {column}, or a "
                "pattern for labels in file names, such as dataset.layout='LABEL_*'"
            )
        parts: dict[Part, Labels] = {"train": labels["train"]}
        if test_labels := labels.get("test") or labels.get("val"):
            parts["test"] = test_labels
            if "test" not in labels:
                self.notes.append("the validation split serves as the test split")
        for part, part_labels in parts.items():
            check_image_count(f"the {part} split of {self.root}", len(part_labels))
        return parts


def _normalize_name(name: str) -> str:
    """Compose accents, and escape the bytes of a file name that are not UTF-8."""
    return unicodedata.normalize(
        "NFC", name.encode(errors="surrogateescape").decode(errors="backslashreplace")
    )
