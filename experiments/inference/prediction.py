"""Classifying image files."""

import itertools
import logging
import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from spectral_dropout import mc_predict
from spectral_dropout.stochastic import get_generator_state, sampling

from ..data.directories import scan_directory
from ..data.image_files import decode_image, is_image_file
from ..data.images import Array, PixelEncoding
from ..data.pixel_encoding import normalize_array
from ..errors import InputError
from .classifier import Classifier

logger = logging.getLogger(__name__)

BATCH_SIZE = 200
MAX_STACKED_ELEMENTS = 2**22  # of the decoded images that are resized together


class FilePrediction(NamedTuple):
    path: Path
    label: str  # in eval mode, like `probability`
    probability: float
    uncertainty: float | None  # the variance of the stochastic passes (Eq. 26)


def list_image_files(paths: Iterable[Path]) -> list[Path]:
    """The files among `paths`, and the image files at any depth of the directories among them."""
    files = []
    for path in paths:
        if not path.exists():
            raise InputError(f"{path} does not exist")
        if not path.is_dir():
            files.append(path)
        elif images := list(filter(is_image_file, scan_directory(path).list_files())):
            files += images
        else:
            raise InputError(f"{path} holds no image files")
    return files


@torch.no_grad()
def predict_files(
    model: Classifier, paths: Sequence[Path], samples: int, device: torch.device
) -> Iterator[FilePrediction]:
    """There is no uncertainty if `samples` is 0, or if the model has nothing to sample."""
    model.to(device)
    images = _read_images(paths, model.get_encoding())
    for batch_paths in itertools.batched(paths, BATCH_SIZE):
        pixels = np.stack(list(itertools.islice(images, len(batch_paths))))
        inputs = model.preprocess_normalized(
            torch.from_numpy(pixels).to(device).permute(0, 3, 1, 2)
        )
        probabilities, indices = model.network(inputs).softmax(1).max(1)
        if samples and not _is_stochastic(model, inputs[:1]):
            logger.warning("the model has no layer that samples, so it gives no uncertainty")
            samples = 0
        variances: list[float | None] = [None] * len(inputs)
        if samples:
            types = model.regularizer_types
            passes = mc_predict(model.network, inputs, samples, output="logits", also=types)
            variances = passes.variance.tolist()
        labels = (model.classes[index] for index in indices.tolist())
        yield from map(FilePrediction, batch_paths, labels, probabilities.tolist(), variances)


def _is_stochastic(model: Classifier, inputs: Tensor) -> bool:
    state = get_generator_state(inputs.device)
    with sampling(model, model.regularizer_types):
        model.network(inputs)
    return not torch.equal(state, get_generator_state(inputs.device))


def _read_images(paths: Iterable[Path], encoding: PixelEncoding) -> Iterator[Array]:
    """Each image as resized pixels (H, W, C) from 0 to 255. Neighbors of one shape are stacked."""
    decoded = (_decode_checked(path, encoding) for path in paths)
    for shape, group in itertools.groupby(decoded, np.shape):
        for stack in itertools.batched(group, max(1, MAX_STACKED_ELEMENTS // math.prod(shape))):
            yield from normalize_array(np.concatenate(stack), encoding)


def _decode_checked(path: Path, encoding: PixelEncoding) -> Array:
    """Refuse a file on another scale, which arrays as training data make possible."""
    pixels = decode_image(path, encoding.bit_depth)
    if encoding.bit_depth is None:
        low, high = float(pixels[..., :3].min()), float(pixels[..., :3].max())
        margin = 4 * (encoding.high - encoding.low)
        if low < encoding.low - margin or high > encoding.high + margin:
            raise InputError(
                f"{path} has pixels from {low:g} to {high:g}, and the model was trained on arrays "
                f"from {encoding.low:g} to {encoding.high:g}; scale the images, and use load_model"
            )
    return pixels
