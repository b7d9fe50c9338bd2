"""Batches by index, from images that stay on the device."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ..config.schema import TrainingConfig
from ..data.cache import Examples
from ..data.images import Array


def convert_to_input(images: Tensor) -> Tensor:
    """(N, H, W, C) as a float32 batch (N, C, H, W), in channels-last memory."""
    return images.float().permute(0, 3, 1, 2)


def iterate_batches(examples: Examples, batch_size: int) -> Iterator[tuple[Tensor, Tensor]]:
    images, labels = (tensor.split(batch_size) for tensor in examples)
    return zip(map(convert_to_input, images), labels, strict=True)


def slice_examples(examples: Examples, count: int) -> Examples:
    return Examples(examples.images[:count], examples.labels[:count])


def copy_to_device(buffer: Tensor, values: Tensor) -> None:
    """Overwrite `buffer` with CPU `values`, without waiting for a CUDA device."""
    values = values.to(buffer.dtype)
    buffer.copy_(values.pin_memory() if buffer.is_cuda else values, non_blocking=buffer.is_cuda)


class BatchSampler:
    """Shuffles and augments. The batches depend on the seed and the epoch alone.

    An epoch's draws live in one buffer on the device, so a CUDA graph can gather any batch.
    """

    def __init__(
        self, examples: Examples, config: TrainingConfig, has_batch_norm: bool = False
    ) -> None:
        self.examples, self.seed, self.augment = examples, config.seed, config.augment
        self.image_count = len(examples.labels)
        self.batch_size = min(config.batch_size, self.image_count)
        if has_batch_norm and config.max_grad_norm and self.image_count % self.batch_size == 1:
            self.image_count -= 1  # BatchNorm cannot normalize one image's 1x1 maps
        self.batch_count = math.ceil(self.image_count / self.batch_size)
        # For each image: its index and, with augmentation, its flip and its crop's corner.
        draw_count = 4 if self.augment.flip or self.augment.crop else 1
        self.draws = examples.labels.new_zeros(self.batch_count, self.batch_size, draw_count)

    def shuffle(self, epoch: int) -> None:
        random, count = np.random.RandomState([self.seed, epoch]), len(self.examples.labels)
        columns: list[Array] = [random.permutation(count)]
        if self.draws.shape[-1] > 1:
            columns += [random.rand(count) < 0.5]
            columns += [random.randint(0, 2 * self.augment.crop + 1, (count, 2))]
        draws = torch.from_numpy(np.column_stack(columns)[: self.image_count])
        copy_to_device(self.draws.flatten(0, 1)[: self.image_count], draws)

    def gather_batch(self, batch_index: Tensor, batch_size: int) -> tuple[Tensor, Tensor]:
        """`batch_index` has shape (1,). `batch_size` is smaller for an epoch's last batch."""
        draws = self.draws.index_select(0, batch_index)[0, :batch_size]
        images, labels = (tensor.index_select(0, draws[:, 0]) for tensor in self.examples)
        if self.augment.flip:
            images = torch.where(draws[:, 1, None, None, None] > 0, images.flip(2), images)
        if self.augment.crop:
            images = pad_and_crop(images, self.augment.crop, draws[:, 2:])
        return convert_to_input(images), labels


def pad_and_crop(images: Tensor, margin: int, corners: Tensor) -> Tensor:
    """Pad (N, H, W, C) with zeros, and crop each image at its own top left corner."""
    count, height, width, _ = images.shape
    padded = F.pad(images, (0, 0, margin, margin, margin, margin))
    windows = padded.unfold(1, height, 1).unfold(2, width, 1).movedim(3, -1)
    return windows[torch.arange(count, device=images.device), *corners.T].contiguous()
