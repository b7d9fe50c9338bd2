"""What the name of a directory, file, array or column says about its content."""

import re
import unicodedata
from collections.abc import Collection

from ..errors import InputError

# In order of preference, within each tuple.
SPLIT_WORDS = {
    "train": ("train", "training"),
    "test": ("test", "testing"),
    "val": ("val", "valid", "validation", "eval", "evaluation"),
}
IMAGE_WORDS = ("images", "image", "imgs", "img")
PIXEL_WORDS = ("x", *IMAGE_WORDS, "pixels", "inputs", "features", "data")
LABEL_WORDS = ("y", "labels", "label", "lbls", "targets", "target")

_ALL_SPLIT_WORDS = tuple(word for words in SPLIT_WORDS.values() for word in words)
_KNOWN_WORDS = (*_ALL_SPLIT_WORDS, *PIXEL_WORDS, *LABEL_WORDS, "set", "dataset", "split")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\dA-Za-z_]+")
_COMPOUND = re.compile(
    rf"([xy])?({'|'.join(_ALL_SPLIT_WORDS)})(x|y|set|data|dataset|images|imgs|labels)?"
)


def parse_words(name: str) -> list[str]:
    """The lowercase words of a name such as `seg_train`, `TrainSet`, `xtest` or `t10k-images`."""
    name = unicodedata.normalize("NFKC", name).replace("t10k", "test")
    words: list[str] = []
    for word in map(str.lower, _WORD.findall(name)):
        compound = _COMPOUND.fullmatch(word)
        words += [part for part in compound.groups() if part] if compound else [word]
    return words


def parse_split(name: str) -> str | None:
    """The key of SPLIT_WORDS that `name` mentions, if it mentions exactly one."""
    words = set(parse_words(name))
    splits = [split for split, synonyms in SPLIT_WORDS.items() if words.intersection(synonyms)]
    return splits[0] if len(splits) == 1 else None


def parse_qualifiers(name: str) -> set[str]:
    """The words that name neither a split nor a kind of content: `shapes` in `shapes_train_set`."""
    return set(parse_words(name)).difference(_KNOWN_WORDS)


def select_base_name(names: Collection[str], location: object, advice: str) -> str:
    """Of several names for one role, the one that all others extend: `train`, not `train_aug`."""

    def get_rank(name: str) -> tuple[int, int, list[int]]:
        indices = [_KNOWN_WORDS.index(word) for word in parse_words(name) if word in _KNOWN_WORDS]
        return len(parse_qualifiers(name)), len(indices), sorted(indices)

    base, *others = sorted(names, key=get_rank)
    for name in others:
        if get_rank(name) == get_rank(base) or not parse_qualifiers(base) <= parse_qualifiers(name):
            raise InputError(f"{location}: cannot choose between {base} and {name}; {advice}")
    return base


def format_names(names: Collection[object], limit: int = 6) -> str:
    text = ", ".join(sorted(map(str, names))[:limit])
    return f"{text} and {len(names) - limit:,} more" if len(names) > limit else text
