"""Training on fewer images, or on wrong labels. Neither depends on a run's seed."""

from dataclasses import dataclass, replace

import numpy as np

from ..errors import InputError, check_number
from .images import Array, Images
from .resources import require_memory

REGIME_ARGUMENTS = ("train_fraction", "label_noise")


@dataclass(frozen=True)
class Regime:
    train_fraction: float = 1
    label_noise: float = 0

    def __post_init__(self) -> None:
        check_number("dataset.train_fraction", self.train_fraction, 0, 1)
        check_number("dataset.label_noise", self.label_noise, 0, 1)
        if self.train_fraction == 0:
            raise InputError("dataset.train_fraction must be above 0, got 0")

    def apply(self, train: Images) -> Images:
        """The images that are trained on, with the labels that they are trained with."""
        indices = select_fraction(train.labels, self.train_fraction)
        labels, notes = train.labels[indices], list(train.notes)
        if self.train_fraction < 1:
            notes += [f"training on {len(indices):,} of {len(train.labels):,} images"]
        if self.label_noise:
            labels = corrupt_labels(train.labels, indices, self.label_noise, len(train.classes))
            wrong_count = (labels != train.labels[indices]).sum()
            notes += [f"{wrong_count:,} of the {len(labels):,} training labels are made wrong"]
        if len(indices) < len(train.labels):
            with require_memory(len(indices) * train.pixels[0].nbytes, "selecting a subset"):
                train = train.subset(indices)
        return replace(train, labels=labels, notes=tuple(notes))


def select_fraction(labels: Array, fraction: float) -> Array:
    """The sorted indices of `fraction` of each class, and of at least one image of it.

    They include those of every smaller fraction.
    """
    order = np.random.RandomState(1).permutation(len(labels))  # NumPy freezes this stream
    shuffled_labels = labels[order]
    classes = (order[shuffled_labels == label] for label in np.unique(labels))
    return np.sort(np.concatenate([c[: max(1, round(fraction * len(c)))] for c in classes]))


def corrupt_labels(labels: Array, indices: Array, fraction: float, class_count: int) -> Array:
    """`labels[indices]`, of which `fraction` are replaced, each by a uniformly drawn other class.

    An image's priority and wrong label depend on neither `indices` nor `fraction`.
    """
    if class_count < 2:
        raise InputError(f"dataset.label_noise needs at least 2 classes, got {class_count}")
    random = np.random.RandomState(2)
    priorities = random.permutation(len(labels))[indices]
    wrong_labels = ((labels + random.randint(1, class_count, len(labels))) % class_count)[indices]
    selected = np.argsort(priorities)[: round(fraction * len(indices))]
    noisy_labels: Array = labels[indices].astype(np.int64)
    noisy_labels[selected] = wrong_labels[selected]
    return noisy_labels
