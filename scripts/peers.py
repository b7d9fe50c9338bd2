"""The training loops that a user would write instead, on stock parts."""

from collections.abc import Callable
from functools import partial

import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

from sd_repro.models.lenet import WholeMapConv

from .timing import Workload

BATCH_SIZE = 200
OPTIMIZERS: dict[str, Callable[..., torch.optim.Optimizer]] = {
    "sgd": partial(torch.optim.SGD, lr=0.01, momentum=0.9),
    "adamw": torch.optim.AdamW,
}


def convert_to_stock_network(network: nn.Sequential) -> nn.Module:
    """The same network as it is usually written: plain convolutions, and the ReLU before a pool."""
    layers = list(network)
    for index, layer in enumerate(network):
        if isinstance(layer, nn.MaxPool2d):
            layers[index : index + 2] = nn.ReLU(inplace=True), layer
        elif isinstance(layer, WholeMapConv):
            layer.__class__ = nn.Conv2d  # type: ignore[assignment]
    stock = nn.Sequential(*layers)
    return stock.to(memory_format=torch.contiguous_format)  # type: ignore[call-overload,no-any-return]


class StockImages(Dataset[tuple[Tensor, int]]):
    """Serves images as torchvision's data sets do: through PIL and a transform, one at a time."""

    def __init__(self, count: int, channels: int) -> None:
        shape = (count, 28, 28) if channels == 1 else (count, 32, 32, 3)
        self.pixels = torch.randint(256, shape, dtype=torch.uint8).numpy()
        resize = [transforms.Resize(32)] if channels == 1 else []
        normalize = [transforms.ToTensor(), transforms.Normalize(0.5, 0.3)]
        self.transform = transforms.Compose(resize + normalize)

    def __len__(self) -> int:
        return len(self.pixels)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        return self.transform(Image.fromarray(self.pixels[index])), index % 10


def create_stock_epoch(
    model: nn.Module,
    images: StockImages,
    worker_count: int,
    device: torch.device,
    optimizer_name: str,
) -> Workload:
    loader = DataLoader(
        images, BATCH_SIZE, shuffle=True, num_workers=worker_count,
        persistent_workers=worker_count > 0, pin_memory=device.type == "cuda",
        multiprocessing_context="fork" if worker_count else None,
    )  # fmt: skip
    create_optimizer = OPTIMIZERS[optimizer_name]
    optimizer = create_optimizer(model.to(device).parameters(), weight_decay=5e-4)

    def train_epoch() -> float:
        total = 0.0
        for x, labels in loader:
            optimizer.zero_grad()
            loss = F.cross_entropy(model(x.to(device)), labels.to(device))
            loss.backward()
            optimizer.step()
            total += loss.item()
        return total

    return train_epoch


def create_tuned_epoch(model: nn.Module, images: Tensor, labels: Tensor) -> Workload:
    """Data on the GPU, channels-last memory, bfloat16, "reduce-overhead" and fused SGD."""
    model = model.to(images.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimizer = torch.optim.SGD(model.parameters(), 0.01, 0.9, weight_decay=5e-4, fused=True)

    @torch.compile(mode="reduce-overhead")
    def compute_loss(x: Tensor, targets: Tensor) -> Tensor:
        with torch.autocast(x.device.type, torch.bfloat16):
            return F.cross_entropy(model(x.permute(0, 3, 1, 2).bfloat16()), targets)

    def train_epoch() -> None:
        for indices in torch.randperm(len(labels), device=images.device).split(BATCH_SIZE):
            optimizer.zero_grad()
            compute_loss(images[indices], labels[indices]).backward()
            optimizer.step()

    return train_epoch
