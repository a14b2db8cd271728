"""The base of all poolers, and the power normalisation that several use."""

from torch import Tensor, nn

EPSILON = 1e-12


class Pooler(nn.Module):
    """Turns a map into features. It is built with `in_channels` and `in_shape` if it names them.

    Attributes:
        produces: ``vector`` (D), ``sequence`` (T, D), ``matrix`` (C, C) or ``map`` (C, T, H, W).
    """

    produces = "vector"

    def forward(self, x: Tensor) -> Tensor:
        """(B, C, T, H, W) -> (B, ...)."""
        raise NotImplementedError


def power_normalise(shares: Tensor, sigma: float) -> Tensor:
    """A zero-centred sigmoid, so that a feature is detected rather than counted."""
    return (shares * (sigma / 2)).tanh()
