"""Linear discriminant analysis with shrinkage: the default head for pretrained features."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ...registry import HEADS
from .base import FittedHead, State
from .classwise import membership, merge_shots

NOISE_KEPT = 0.75  # the share of a mean's noise that the metric leaves; chosen on validation


@HEADS.register_module()
class DiscriminantHead(FittedHead):
    """The nearest class mean in direction, discounting what varies within classes.

    Features are compared by their direction from the centre of the examples, in the metric
    ``(I + R'R / ridge)^-1``. R holds each example less its class's mean, and the ridge is
    `shrinkage` times their mean squared length. At one shot it is the plain metric.
    """

    capturable = False  # a batched solve may allocate and wait

    def __init__(self, shrinkage: float = 0.3) -> None:
        super().__init__()
        self.shrinkage = float(shrinkage)

    def fit(self, support: Tensor, labels: Tensor, way: int) -> State:
        centre = F.normalize(support.flatten(2), dim=2).mean(1, keepdim=True)
        points = _directions(support, centre)
        means = merge_shots(points, labels, way)
        spread = points - means.take_along_dim(labels[..., None], dim=1)
        ridge = self.shrinkage * spread.square().sum(2).mean(1)[:, None, None] + 1e-8
        count, width = spread.shape[1:]
        damping = ridge * torch.eye(min(count, width), device=spread.device)
        if count < width:  # Woodbury's identity gives the smaller system
            mix = torch.linalg.solve(spread @ spread.mT + damping, spread @ means.mT)
            weights = means.mT - spread.mT @ mix
        else:
            weights = ridge * torch.linalg.solve(spread.mT @ spread + damping, means.mT)
        # A mean of few examples is lengthened by their noise, which would count against its class.
        noise = spread.square().sum((1, 2), keepdim=True) / max(1, count - way)
        excess = NOISE_KEPT * noise / membership(labels, way).sum(1, keepdim=True)
        return centre, weights, (excess - (weights * means.mT).sum(1, keepdim=True)) / 2

    def score(self, state: State, query: Tensor, way: int) -> Tensor:
        centre, weights, bias = state
        return _directions(query, centre) @ weights + bias


def _directions(features: Tensor, centre: Tensor) -> Tensor:
    """Unit vectors (E, N, D) from `centre`, (E, 1, D), to features of unit length."""
    return F.normalize(F.normalize(features.flatten(2), dim=2) - centre, dim=2)
