"""Any classification data set of torchvision."""

import operator
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from torchvision import datasets
from tqdm import tqdm

from ..errors import InputError, check_choice
from .image_files import convert_to_array
from .images import IMAGE_SIZE, Array, Images, Part, PixelEncoding, hash_images
from .pixel_encoding import create_byte_encoding, format_shapes, normalize_array
from .resources import require_resizing_memory
from .validation import hold_out_test_split


class Torchvision:
    """`torchvision.datasets.<class_name>(root=data_dir, **arguments, **train)`, and so for `test`.

    If `test` is None, a fifth of each class is held out.
    """

    # Reading the training part sets these.
    classes: tuple[str, ...]
    encoding: PixelEncoding | None
    holdout: Images

    def __init__(
        self,
        class_name: str,
        train: dict[str, Any] | None = None,
        test: dict[str, Any] | None = None,
        **arguments: Any,
    ) -> None:
        class_names = [name for name in datasets.__all__ if name[0].isupper()]
        check_choice("dataset.class_name", class_name, class_names)
        self.class_name, self.has_test = class_name, test is not None
        self.arguments: dict[str, dict[str, Any]] = {}
        for part, own_arguments in (("train", train), ("test", test)):
            if not isinstance(own_arguments, dict | None):
                raise InputError(f"dataset.{part} must map names to values, got {own_arguments!r}")
            self.arguments[part] = arguments | (own_arguments or {})
        if self.has_test and self.arguments["train"] == self.arguments["test"]:
            raise InputError(f"dataset.train and dataset.test must differ, got {test!r} for both")

    def files(self, root: Path, part: Part) -> list[Path]:
        return []  # torchvision does not list them

    def read(self, root: Path, part: Part) -> Images:
        if part == "test":
            return self._read_part(root, part, self.encoding) if self.has_test else self.holdout
        images = self._read_part(root, part, None)
        self.encoding = images.encoding
        if not self.has_test:
            order = np.arange(len(images.labels))
            images, self.holdout = hold_out_test_split(images, order, hash_images(images.pixels))
        return images

    def _read_part(self, root: Path, part: Part, encoding: PixelEncoding | None) -> Images:
        """Without an `encoding`, the images are gray unless one of them has color channels."""
        try:
            dataset = self._create_dataset(root, part)
        except Exception as error:  # each class has its own errors for arguments and downloads
            raise InputError(
                f"cannot open the {part} part of {self.class_name}: {error}"
            ) from error
        resized_images, labels, sizes = [], [], set()
        with require_resizing_memory(len(dataset), 3):
            for image, label in self._iterate_examples(dataset):
                own_encoding = encoding or create_byte_encoding(image.shape[-1])
                resized_images.append(normalize_array(image, own_encoding)[0])
                labels.append(label)
                sizes.add(image.shape[1:3])
            if not labels:
                raise InputError(f"the {part} part of {self.class_name} has no images")
            channels = max(image.shape[-1] for image in resized_images)
            shape = IMAGE_SIZE, IMAGE_SIZE, channels
            pixels = np.stack([np.broadcast_to(image, shape) for image in resized_images])
        if part == "train":
            names = getattr(dataset, "classes", None) or getattr(dataset, "categories", None)
            self.classes = tuple(map(str, names or range(max(labels) + 1)))
        return Images(
            pixels,
            np.array(labels),
            self.classes,
            original_shape=format_shapes(sizes, channels),
            encoding=create_byte_encoding(channels),
        )

    def _create_dataset(self, root: Path, part: Part) -> Any:
        dataset_class = getattr(datasets, self.class_name)
        has_root = dataset_class is not datasets.FakeData
        return dataset_class(**({"root": str(root)} if has_root else {}) | self.arguments[part])

    def _iterate_examples(self, dataset: Any) -> Iterator[tuple[Array, int]]:
        for index in tqdm(range(len(dataset)), disable=None, leave=False):
            try:
                image, label = dataset[index]
                if not isinstance(image, Image.Image):
                    raise TypeError(f"it holds a {type(image).__name__}")
                example = convert_to_array(image), operator.index(label)
            except (OSError, TypeError, ValueError) as error:
                raise InputError(
                    f"item {index} of {self.class_name} is not an image and a class index: {error}"
                ) from error
            yield example
