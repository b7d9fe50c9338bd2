"""Checks of the splits that any source returns."""

from dataclasses import replace

import numpy as np

from ..errors import InputError
from .images import Array, Images, Part, hash_images, select_holdout


def check_images(images: Images, part: Part) -> None:
    pixels, labels, class_count = images.pixels, images.labels, len(images.classes)
    if pixels.ndim != 4 or not pixels.size or labels.shape != pixels.shape[:1]:
        raise InputError(
            f"the {part} part has pixels of shape {pixels.shape} and labels of shape "
            f"{labels.shape}; expected (N, H, W, C) and (N,), with N > 0"
        )
    if len(invalid_labels := np.setdiff1d(labels, range(class_count))):
        raise InputError(
            f"the {part} part has the label {invalid_labels[0]}; "
            f"expected an index into its {class_count} classes"
        )
    if not np.isfinite([pixels.min(), pixels.max()]).all():
        raise InputError(f"the pixels of the {part} part contain NaN or infinity")


def check_holdout(mask: Array, split_name: str) -> None:
    if not mask.any():
        raise InputError(
            f"cannot hold out a {split_name} split: no class has two distinct training images"
        )


def hold_out_test_split(images: Images, order: Array, hashes: Array) -> tuple[Images, Images]:
    """The training split and the test split, both in `order`, of a data set that has only one."""
    mask = select_holdout(images.labels[order], hashes[order])
    check_holdout(mask, "test")
    note = f"no test split, so a fifth of each class is held out ({mask.sum():,} images)"
    images = replace(images, notes=(*images.notes, note))
    return images.subset(order[~mask]), images.subset(order[mask])


def report_overlap(train: Images, test: Images) -> Images:
    """`test`, with a note if some of its images are also in `train`."""
    if test.is_benchmark:
        return test
    overlap_count = np.isin(hash_images(test.pixels), hash_images(train.pixels)).sum()
    if not overlap_count:
        return test
    note = f"{overlap_count:,} of the {len(test.labels):,} test images are also training images"
    return replace(test, notes=(*test.notes, note))
