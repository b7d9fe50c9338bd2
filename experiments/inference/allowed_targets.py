"""What a checkpoint may import. Its config names functions to call, and is untrusted input."""

from collections.abc import Collection, Iterable
from typing import Any

from ..config.schema import Component
from ..config.targets import list_targets
from ..errors import InputError

_EXPERIMENTS = "sd_repro.experiments"
# Whole names, never packages: torch holds functions that run code, and so do our modules' imports.
ALLOWED_TARGETS = frozenset({
    "sd_repro.models.lenet.LeNet",
    "sd_repro.models.matconvnet.MatConvNetLeNet",
    "sd_repro.models.nin.NiN",
    "sd_repro.models.resnet.ResNet",
    "torchvision.models.resnet18",
    "spectral_dropout.ClassicDropout",
    "spectral_dropout.DropConnect",
    "spectral_dropout.GaussianDropout",
    "spectral_dropout.SpectralDropout",
    "spectral_dropout.WaveletDropout",
    "torch.nn.Dropout",
    "torch.nn.Dropout2d",
    "torchvision.ops.DropBlock2d",
    f"{_EXPERIMENTS}.regularizers.NoTestThreshold",
    f"{_EXPERIMENTS}.regularizers.NoTransform",
    f"{_EXPERIMENTS}.regularizers.RandomBasis",
    f"{_EXPERIMENTS}.data.custom.Custom",
    f"{_EXPERIMENTS}.data.official.Cifar10",
    f"{_EXPERIMENTS}.data.official.Cifar100",
    f"{_EXPERIMENTS}.data.official.FashionMnist",
    f"{_EXPERIMENTS}.data.official.Mnist",
    f"{_EXPERIMENTS}.data.official.Svhn",
    f"{_EXPERIMENTS}.data.offline.Generated",
    f"{_EXPERIMENTS}.data.offline.Mnist5k",
})  # fmt: skip


def check_targets(components: Iterable[Component[Any]], allow: Collection[str]) -> None:
    """Refuse a target, nested ones included, that is neither built in nor in `allow`."""
    targets = {target for component in components for target in list_targets(component)}
    if refused := sorted(targets - ALLOWED_TARGETS - set(allow)):
        raise InputError(
            f"the checkpoint would import and call {', '.join(map(repr, refused))}. If you trust "
            "it, pass each name in load_model's allow=[...], or with sd-predict's --allow"
        )
