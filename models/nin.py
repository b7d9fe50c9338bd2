"""Network in Network. Sites: relu1, relu2, pool1, relu4, relu5, pool2, relu7, relu8."""

from torch import nn

from .initialization import initialize

LAYERS = ((192, 5), (160, 1), (96, 1), (192, 5), (192, 1), (192, 1), (192, 3), (192, 1))
FINAL_POOLS = {"average": nn.AvgPool2d, "max": nn.MaxPool2d}


class NiN(nn.Sequential):
    """Table I's NiN without dropout. Table I ends in a max pool, the NiN paper in an average."""

    def __init__(self, channels: int = 3, classes: int = 10, pool: str = "average") -> None:
        super().__init__()
        if pool not in FINAL_POOLS:
            raise ValueError(f"pool must be one of {', '.join(FINAL_POOLS)}, got {pool!r}")
        for n, (width, kernel) in enumerate(LAYERS, start=1):
            pooled = n % 3 == 0
            self.add_module(f"conv{n}", nn.Conv2d(channels, width, kernel, padding=kernel // 2))
            if pooled:  # before the ReLU, with which it commutes
                self.add_module(f"max{n}", nn.MaxPool2d(3, stride=2))
            self.add_module(f"act{n}", nn.ReLU(inplace=True))
            self.add_module(f"pool{n // 3}" if pooled else f"relu{n}", nn.Identity())
            channels = width
        self.conv9 = nn.Conv2d(channels, classes, 1)
        self.final_pool = FINAL_POOLS[pool](7)
        self.flatten = nn.Flatten()
        initialize(self)
