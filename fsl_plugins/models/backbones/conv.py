"""The small convolutional backbones of few-shot learning."""

from torch import nn

from ...registry import BACKBONES
from ..layers import ConvBlock
from ..shapes import PerFrame, Shape, output_shape
from .base import Backbone


@BACKBONES.register_module()
class C3D(Backbone):
    """ARN's C3D Conv-4-64: (B, 3, 20, 128, 128) -> (B, 64, 5, 32, 32)."""

    def __init__(self, in_channels: int, channels: int = 64) -> None:
        super().__init__(
            [
                ConvBlock(in_channels, channels, pool=(2, 2, 2)),
                ConvBlock(channels, channels, pool=(2, 2, 2)),
                ConvBlock(channels, channels),
                ConvBlock(channels, channels),
            ]
        )
        self.middle = 2


@BACKBONES.register_module()
class Conv4(Backbone):
    """Conv-4-64, on each frame: (B, 3, T, 84, 84) -> (B, 64, T, 5, 5).

    Args:
        pooled: How many of the first blocks halve the map. RelationNet's has 2.
        unpadded: How many of the first blocks do not pad. RelationNet's has 2.
    """

    depth = 4

    def __init__(
        self, in_channels: int, channels: int = 64, pooled: int = 4, unpadded: int = 0
    ) -> None:
        super().__init__(
            ConvBlock(
                channels if block else in_channels,
                channels,
                pool=(1, 2, 2) if block < pooled else (1, 1, 1),
                temporal=False,
                padding=int(block >= unpadded),
            )
            for block in range(self.depth)
        )
        self.middle = 2


@BACKBONES.register_module()
class Conv6(Conv4):
    """Conv-4 and two more blocks, which do not pool: (B, 3, T, 84, 84) -> (B, 64, T, 5, 5)."""

    depth = 6


@BACKBONES.register_module()
class LeNet(Backbone):
    """LeNet-5, on each frame: (B, 3, T, 32, 32) -> (B, 84, T, 1, 1)."""

    def __init__(self, in_shape: Shape) -> None:
        first = PerFrame(nn.Conv2d(in_shape[0], 6, 5), nn.ReLU(), nn.MaxPool2d(2))
        second = PerFrame(nn.Conv2d(6, 16, 5), nn.ReLU(), nn.MaxPool2d(2))
        side = output_shape(nn.Sequential(first, second), in_shape)[-1]
        # The two linear layers, as convolutions, so that the output is still a map.
        dense = PerFrame(nn.Conv2d(16, 120, side), nn.ReLU(), nn.Conv2d(120, 84, 1), nn.ReLU())
        super().__init__([first, second, dense])
