"""Poolers that measure how channels occur together."""

from torch import Tensor

from ...registry import POOLERS
from .base import EPSILON, Pooler, power_normalise


@POOLERS.register_module()
class SecondOrderPooler(Pooler):
    """ARN's autocorrelation of channels over its trace, power-normalised: (B, C, C).

    The paper's equation 5 has the opposite sign and no trace; this is what its authors ran.
    """

    produces = "matrix"

    def __init__(self, power_norm: bool = True, sigma: float = 100.0) -> None:
        super().__init__()
        self.power_norm, self.sigma = power_norm, float(sigma)

    def forward(self, x: Tensor) -> Tensor:
        fibres = x.flatten(2)
        moments = fibres @ fibres.mT / fibres.shape[2]
        trace = moments.diagonal(dim1=1, dim2=2).sum(1)
        shares = moments / (trace[:, None, None] + EPSILON)
        return power_normalise(shares, self.sigma) if self.power_norm else shares
