"""Recognizing the segmentation masks that collections publish beside their images."""

import re

from .directories import Directory, create_directory
from .names import IMAGE_WORDS, parse_words

_MASK_WORD = r"(?:masks?|gt|ground[ _-]?truths?|segmentations?|annotations?|trimaps?|labels)"
_MASK_FILE = re.compile(rf"(.+?)[ _.-](?:{_MASK_WORD}|seg)(?:[ _-]?\d+)?", re.IGNORECASE)
_MASK_DIRECTORY = re.compile(rf"(?:(.+?)[ _-])?({_MASK_WORD})", re.IGNORECASE)


def remove_masks(directory: Directory) -> Directory:
    """Drop each mask whose image is present. A class such as `with_mask` or `mask` is kept."""
    stems = {file.stem for file in directory.files}
    files = [
        file
        for file in directory.files
        if not ((match := _MASK_FILE.fullmatch(file.stem)) and match[1] in stems)
    ]
    children = {
        name: remove_masks(child)
        for name, child in directory.children.items()
        if not _is_mask_directory(child, directory)
    }
    return create_directory(directory.path, files, children)


def _is_mask_directory(directory: Directory, parent: Directory) -> bool:
    if not (match := _MASK_DIRECTORY.fullmatch(directory.path.name)):
        return False
    prefix, word = match.groups()
    if prefix:  # `trout GT` beside `trout`; but `face_mask` beside `face` is a class
        return prefix in parent.children and word.lower() != "mask"
    if any(" ".join(parse_words(name)) in IMAGE_WORDS for name in parent.children):
        return True
    return {file.stem for file in directory.list_files()} <= {file.stem for file in parent.files}
