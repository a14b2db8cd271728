"""A backbone."""

from torch import nn

from fsl_plugins import Backbone
from fsl_plugins.registry import BACKBONES


def _stage(inputs: int, outputs: int) -> nn.Module:
    conv = nn.Conv3d(inputs, outputs, (1, 3, 3), stride=(1, 2, 2), padding=(0, 1, 1), bias=False)
    return nn.Sequential(conv, nn.BatchNorm3d(outputs), nn.GELU())


@BACKBONES.register_module()
class Strided(Backbone):
    """Three strided convolutions on each frame: (B, C, T, H, W) -> (B, 32, T, H / 8, W / 8)."""

    def __init__(self, in_channels: int) -> None:
        super().__init__([_stage(in_channels, 16), _stage(16, 32), _stage(32, 32)])
