"""Setting the probabilities' scale and the threshold for "unknown" from the examples alone.

The constants were chosen on validation and training classes of four data sets.
"""

import math
from dataclasses import dataclass

import torch.nn.functional as F
from torch import Tensor

from .support import HeldOut, Support

PRIOR_GAP, PRIOR_SPREAD = 10.0, 0.5


@dataclass(frozen=True)
class Calibration:
    """Logits are multiplied by `scale`. A query is unknown if its cosine to every class's mean
    is below `threshold`."""

    scale: float
    threshold: float


def calibrate(support: Support, held_out: HeldOut | None) -> Calibration:
    """Calibrate on held-out examples; with one example a class, on how far apart they are."""
    return Calibration(_scale(support, held_out), _threshold(support, held_out))


def _own(values: Tensor, labels: Tensor) -> Tensor:
    return values.gather(1, labels[:, None])[:, 0]


def _scale(support: Support, held_out: HeldOut | None) -> float:
    """The most probable scale, under a log-normal prior.

    A few examples that are all classified rightly would on their own ask for certainty. The
    prior puts an example's own class `PRIOR_GAP` above the others, whatever the head's units.
    """
    logits = support.logits(support.features)
    gap = (_own(logits, support.labels) - logits.mean(1)).mean() * support.way / (support.way - 1)
    prior = PRIOR_GAP / max(float(gap), float(logits.std(1).mean()), 1e-9)
    if held_out is None:
        return prior

    def cost(shift: float) -> float:
        scaled = held_out.logits * (prior * math.exp(shift))
        misfit = F.cross_entropy(scaled, held_out.labels, reduction="sum")
        return float(misfit) + (shift / PRIOR_SPREAD) ** 2 / 2

    best = min((tenths / 10 for tenths in range(-60, 31)), key=cost)
    # The whole support set is a little surer than the part that scored each held-out example.
    return prior * math.exp(best) / math.sqrt(held_out.helpers)


def _threshold(support: Support, held_out: HeldOut | None) -> float:
    """An example's likeness to the other classes shows what a stranger's would be."""
    likeness = support.likeness(support.features)
    stranger = float(likeness.scatter(1, support.labels[:, None], -1).amax(1).mean())
    if held_out is None:
        return stranger  # nothing shows how far a member may stray, so err towards keeping it
    member = float(_own(held_out.likeness, held_out.labels).mean())
    # The mean of two cues: half way to a stranger, and half as far again as a usual member.
    return ((stranger + member) / 2 + 1 - 1.5 * (1 - member)) / 2
