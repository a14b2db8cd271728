"""ResNet-12, the usual deeper backbone of few-shot learning."""

from collections.abc import Sequence

from torch import Tensor, nn

from ...registry import BACKBONES
from ..shapes import PerFrame
from .base import Backbone


def _conv_norm(inputs: int, outputs: int, kernel: int) -> list[nn.Module]:
    conv = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=False)
    nn.init.kaiming_normal_(conv.weight, mode="fan_out", nonlinearity="leaky_relu")
    return [conv, nn.BatchNorm2d(outputs)]


class _Block(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            *(*_conv_norm(inputs, width, 3), nn.LeakyReLU(0.1, inplace=True)),
            *(*_conv_norm(width, width, 3), nn.LeakyReLU(0.1, inplace=True)),
            *_conv_norm(width, width, 3),
        )
        self.shortcut = nn.Sequential(*_conv_norm(inputs, width, 1))
        # The two commute, and in this order the activation sees a quarter of the map.
        self.finish = nn.Sequential(nn.MaxPool2d(2), nn.LeakyReLU(0.1))

    def forward(self, x: Tensor) -> Tensor:
        return self.finish(self.body(x) + self.shortcut(x))


@BACKBONES.register_module()
class ResNet12(Backbone):
    """Four residual blocks of three convolutions: (B, 3, T, 84, 84) -> (B, 640, T, 5, 5).

    `drop` is the rate of dropout after the first two blocks, and of DropBlock after the rest.
    """

    def __init__(
        self,
        in_channels: int,
        widths: Sequence[int] = (64, 160, 320, 640),
        drop: float = 0.0,
        block_size: int = 5,
    ) -> None:
        stages = [
            PerFrame(_Block(*pair)) for pair in zip([in_channels, *widths], widths, strict=False)
        ]
        if drop:
            from timm.layers import DropBlock2d

            for index, stage in enumerate(stages):
                stage.append(nn.Dropout(drop) if index < 2 else DropBlock2d(drop, block_size))
        super().__init__(stages)
