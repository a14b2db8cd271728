"""An attention module. This file also works alone: ``--import attention.py``."""

from torch import Tensor, nn

from fsl_plugins import Attention
from fsl_plugins.registry import ATTENTIONS


@ATTENTIONS.register_module()
class Spotlight(Attention):
    """Weighs each place by a linear score of its features, averaged over time."""

    capturable = True  # fixed shapes and no `.item()`, so it may be compiled and graphed

    def __init__(self, in_channels: int) -> None:
        super().__init__(in_channels)
        self.score = nn.Conv3d(in_channels, 1, kernel_size=1)

    def forward(self, x: Tensor) -> Tensor:
        """(B, C, T, H, W) -> (B, 1, 1, H, W)."""
        return 1 + self.score(x.mean(2, keepdim=True)).sigmoid()
