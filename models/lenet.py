"""LeNet. Sites: pool1, pool2, pool3, relu4."""

from torch import Tensor, nn
from torch.nn import functional as F

from .initialization import initialize


class WholeMapConv(nn.Conv2d):
    """A convolution whose kernel covers its input, computed as the matrix product that it is."""

    def forward(self, x: Tensor) -> Tensor:
        # In channels-last memory, both permutations are free.
        weight, x = (t.permute(0, 2, 3, 1).flatten(1) for t in (self.weight, x))
        return F.linear(x, weight, self.bias)[..., None, None]


class LeNet(nn.Sequential):
    """Table I's LeNet, with the MNIST widths for grey images and the others for colour."""

    def __init__(self, channels: int = 3, classes: int = 10) -> None:
        super().__init__()
        widths = (channels, 20, 20, 50, 500) if channels == 1 else (channels, 32, 32, 64, 64)
        for n in (1, 2, 3):
            self.add_module(f"conv{n}", nn.Conv2d(widths[n - 1], widths[n], 5, padding=2))
            # A max pool and a ReLU commute, and pooling first leaves a quarter of the work.
            self.add_module(f"max{n}", nn.MaxPool2d(2))
            self.add_module(f"act{n}", nn.ReLU())
            self.add_module(f"pool{n}", nn.Identity())
        self.conv4 = WholeMapConv(widths[3], widths[4], 4)
        self.act4 = nn.ReLU()
        self.relu4 = nn.Identity()
        self.conv5 = WholeMapConv(widths[4], classes, 1)
        self.flatten = nn.Flatten()
        initialize(self)
