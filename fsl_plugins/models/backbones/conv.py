"""The small convolutional backbones of few-shot learning."""

from ...registry import BACKBONES
from ..layers import ConvBlock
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
