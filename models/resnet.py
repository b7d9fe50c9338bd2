"""The pre-activation bottleneck ResNet.

Sites are `stage{1,2,3}.<unit>.{relu1,relu2,branch,shortcut}`. A stage's units are named `first`,
`unit2`, ... `middle`, ... `last`; with two there is no `middle`, and a single one is `last`.
"""

from collections import OrderedDict

from torch import Tensor, nn

from .initialization import initialize


def activation(width: int) -> nn.Module:
    return nn.Sequential(nn.BatchNorm2d(width), nn.ReLU(inplace=True))


class Unit(nn.Module):
    def __init__(self, channels: int, width: int, stride: int) -> None:
        super().__init__()
        self.act0 = activation(channels)
        self.conv1 = nn.Conv2d(channels, width, 1, stride, bias=False)
        self.act1 = activation(width)
        self.relu1 = nn.Identity()
        self.conv2 = nn.Conv2d(width, width, 3, padding=1, bias=False)
        self.act2 = activation(width)
        self.relu2 = nn.Identity()
        self.conv3 = nn.Conv2d(width, 4 * width, 1, bias=False)
        self.projection = None
        if channels != 4 * width:
            self.projection = nn.Conv2d(channels, 4 * width, 1, stride, bias=False)
        self.branch = nn.Identity()
        self.shortcut = nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        activated = self.act0(x)
        y = self.relu1(self.act1(self.conv1(activated)))
        y = self.relu2(self.act2(self.conv2(y)))
        skipped = x if self.projection is None else self.projection(activated)
        out: Tensor = self.branch(self.conv3(y)) + self.shortcut(skipped)
        return out


class ResNet(nn.Sequential):
    """Table I's ResNet, with t units in each of three stages: depth = 9t + 2."""

    def __init__(self, channels: int = 3, classes: int = 10, depth: int = 164) -> None:
        super().__init__()
        if not isinstance(depth, int) or depth < 11 or depth % 9 != 2:
            raise ValueError(f"depth must be 9t + 2 (11, 20, 29, ... 164), got {depth!r}")
        count = depth // 9
        names = {count // 2: "middle", 0: "first"} | {count - 1: "last"}
        self.stem = nn.Conv2d(channels, 16, 3, padding=1, bias=False)
        channels = 16
        for stage, width in enumerate((16, 32, 64), start=1):
            units: OrderedDict[str, nn.Module] = OrderedDict()
            for n in range(count):
                stride = 2 if stage > 1 and n == 0 else 1
                units[names.get(n, f"unit{n + 1}")] = Unit(channels, width, stride)
                channels = 4 * width
            self.add_module(f"stage{stage}", nn.Sequential(units))
        self.act = activation(channels)
        self.final_pool = nn.AdaptiveAvgPool2d(1)
        self.flatten = nn.Flatten()
        self.classifier = nn.Linear(channels, classes)
        initialize(self)
