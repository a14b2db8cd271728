"""The pooler of `WithMotion`'s map."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from ...registry import POOLERS
from ..backbones.motion import DIRECTIONS
from .base import Pooler


def _centres(count: int, like: Tensor) -> Tensor:
    return (torch.arange(count, device=like.device) + 0.5) / count


@POOLERS.register_module()
class MotionPooler(Pooler):
    """Joins what a clip shows, how that changes, and where and when things move: (B, D).

    Each part has unit length before its weight. A clip's reversal differs in the last two.

    Args:
        change: The weight of the appearance's two slowest cosine waves over time.
        motion: The weight of the flow, gathered on a soft grid of `cells` a side in T, H and W.
    """

    def __init__(self, change: float = 0.3, motion: float = 1.0, cells: int = 4) -> None:
        super().__init__()
        self.weights, self.cells = (1.0, float(change), float(motion)), cells

    def forward(self, x: Tensor) -> Tensor:
        looks, flow = F.normalize(x[:, :-DIRECTIONS].mean((3, 4)), dim=1), x[:, -DIRECTIONS:]
        times = _centres(x.shape[2], x)
        waves = torch.stack([(math.pi * cycles * times).cos() for cycles in (1, 2)], dim=1)
        for _ in "THW":
            gaps = (_centres(flow.shape[2], x)[:, None] - _centres(self.cells, x)) * self.cells
            flow = flow.movedim(2, -1) @ (-2 * gaps.square()).exp()
        # The root keeps one fast movement from drowning the rest.
        parts = looks.mean(2), looks @ waves, (flow.relu() + 1e-4).sqrt()
        # A floor on the length keeps a still clip's rounding noise from counting as change.
        units = (F.normalize(part.flatten(1), dim=1, eps=0.05) for part in parts)
        return torch.cat([w * unit for w, unit in zip(self.weights, units, strict=True)], dim=1)
