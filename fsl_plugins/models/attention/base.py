"""The base of all attention modules."""

from torch import Tensor, nn


class Attention(nn.Module):
    """A stateless gate. It is built with `in_channels`, and `in_shape` if it names it."""

    def __init__(self, in_channels: int | None = None) -> None:
        super().__init__()
        self.in_channels = in_channels

    def forward(self, x: Tensor) -> Tensor:
        """(B, C, T, H, W) -> a gate that broadcasts to it, by which the encoder multiplies it."""
        raise NotImplementedError
