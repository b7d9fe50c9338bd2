"""A trained network behind the preprocessing of its data set."""

from typing import Any

import torch
from torch import Tensor, nn

from ..data.images import PixelEncoding
from ..data.pixel_encoding import create_byte_encoding, normalize_batch
from ..data.preprocessing import Preprocessor
from ..errors import InputError

IMAGE_CHANNELS = (1, 3, 4)  # gray, RGB and RGBA, which convert to one another


class Classifier(nn.Module):
    """Maps raw pixels (N, C, H, W), of any size and on the data set's scale, to logits.

    Attributes:
        classes: The label of each logit.
        network: The trained network with its regularizers. It takes `preprocess(images)`.
        regularizer_types: The classes that sample in a stochastic pass, for `mc_predict`'s `also`.
    """

    def __init__(
        self, network: nn.Module, data: dict[str, Any], regularizer_types: tuple[type, ...]
    ) -> None:
        """`data` is from `PreparedDataset.export_state`."""
        super().__init__()
        self.classes: tuple[str, ...] = tuple(data["classes"])
        self.channels: int = data["channels"]
        encoding = data["encoding"]
        self.encoding = PixelEncoding(**encoding) if encoding else None
        self.preprocessor = Preprocessor.from_state(data["preprocessing"]).float()
        self.network = network
        self.regularizer_types = regularizer_types

    def get_encoding(self) -> PixelEncoding:
        return self.encoding or create_byte_encoding(self.channels)

    def preprocess(self, images: Tensor) -> Tensor:
        """The network's input, as it was in training."""
        self._check_images(images)
        images = images.to(torch.promote_types(images.dtype, torch.float32))
        if self.encoding or images.shape[1] != self.channels:
            images = normalize_batch(images, self.get_encoding())
        return self.preprocess_normalized(images.float())

    def preprocess_normalized(self, images: Tensor) -> Tensor:
        """`preprocess` for pixels from 0 to 255. The result is in channels-last memory."""
        batch: Tensor = self.preprocessor(images)
        return batch.permute(0, 2, 3, 1).contiguous().permute(0, 3, 1, 2)

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.network(self.preprocess(images))
        return logits

    def _check_images(self, images: Tensor) -> None:
        if not isinstance(images, Tensor):
            raise TypeError(f"expected a tensor of images, got {type(images).__name__}")
        choices = IMAGE_CHANNELS if self.channels in (1, 3) else (self.channels,)
        if images.ndim != 4 or images.shape[1] not in choices:
            raise InputError(
                f"expected images (N, C, H, W) with C in {choices}, got {tuple(images.shape)}"
            )
