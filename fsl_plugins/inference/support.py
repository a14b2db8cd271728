"""An embedded support set, with the head fitted to it."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from ..evaluation.evaluator import FLOATS_AT_ONCE
from ..models import Learner
from ..models.heads.classwise import merge_shots


class Support:
    """Scores queries against examples, `features` (S, ...) with `labels` (S,) below `way`."""

    @torch.no_grad()
    def __init__(self, learner: Learner, features: Tensor, labels: Tensor, way: int) -> None:
        self.learner, self.features, self.labels, self.way = learner, features, labels, way
        self.state = learner.head.fit(features[None], labels[None], way)
        self.directions = self.direction(features)
        self.centres = F.normalize(merge_shots(self.directions[None], labels[None], way)[0], dim=1)

    def direction(self, features: Tensor) -> Tensor:
        """(N, ...) -> unit vectors (N, D), in which likeness is measured whatever the head."""
        is_map = self.learner.pooler.produces == "map"
        return F.normalize(features.mean((2, 3, 4)) if is_map else features.flatten(1), dim=1)

    def likeness(self, query: Tensor) -> Tensor:
        """Each query's cosine to each class's mean: (Q, ...) -> (Q, way)."""
        return self.direction(query) @ self.centres.T

    def all_logits(self, query: Tensor) -> Tensor:
        """(Q, ...) -> (Q, way), in one piece."""
        if self.learner.functional:  # it has no head of its own to fit
            episode = self.features[None], self.labels[None], query[None]
            return self.learner.classify(*episode, self.way)[0]
        return self.learner.head.score(self.state, query[None], self.way)[0]

    @torch.no_grad()
    def logits(self, query: Tensor) -> Tensor:
        """(Q, ...) -> (Q, way), in as many pieces as memory asks for."""
        if self.learner.transductive or self.learner.functional:
            return self.all_logits(query)
        one, two = (self.footprint(queries) for queries in (1, 2))
        size = max(1, FLOATS_AT_ONCE[query.device.type] // max(1, two - one))
        return torch.cat([self.all_logits(part) for part in query.split(size)])

    def footprint(self, queries: int) -> int:
        """Roughly the floats that scoring `queries` queries needs."""
        width = self.features[0].numel()
        return self.learner.head.footprint(len(self.labels), queries, self.way, width)

    def without(self, rows: Tensor) -> "Support":
        """The same, less the examples `rows`."""
        kept = torch.ones_like(self.labels, dtype=torch.bool).index_fill(0, rows, False)
        return Support(self.learner, self.features[kept], self.labels[kept], self.way)


@dataclass(frozen=True)
class HeldOut:
    """Examples that were scored without their own help.

    Attributes:
        rows: (N,), their places in the support set.
        labels: (N,).
        logits, likeness: (N, way).
        method: How they were held out, in words.
        helpers: The share of the examples that scored each of them.
    """

    rows: Tensor
    labels: Tensor
    logits: Tensor
    likeness: Tensor
    method: str
    helpers: float

    @property
    def accuracy(self) -> float:
        """The percentage that were classified rightly."""
        return 100 * float((self.logits.argmax(1) == self.labels).float().mean())


FOLDS = 5
_ONE_AT_A_TIME = dict(examples=200, floats=3e8)  # beyond these, refitting for each is too slow


def folds(labels: Tensor, count: int) -> list[Tensor]:
    """Deal each class's examples to `count` folds. A class's only example is in none."""
    order, sizes = labels.argsort(stable=True), labels.bincount()
    rank = torch.empty_like(labels)
    rank[order] = torch.arange(len(labels), device=labels.device)
    rank -= (sizes.cumsum(0) - sizes)[labels]
    dealt = [
        ((rank % count == fold) & (sizes[labels] > 1)).nonzero()[:, 0] for fold in range(count)
    ]
    return [rows for rows in dealt if len(rows)]


def cross_validate(support: Support, one_at_a_time: bool = False) -> HeldOut | None:
    """Score each example by the others: in folds or, if asked and not too slow, one at a time.

    Folds take from every class alike. Leaving one out handicaps just the right class, which
    makes it the worse guide to calibration. None if no class has two examples.
    """
    parts: Sequence[Tensor] = folds(support.labels, FOLDS)
    if not parts:
        return None
    count, method = len(support.labels), f"{len(parts)}-fold"
    quick = one_at_a_time and count <= _ONE_AT_A_TIME["examples"]
    quick = quick and count * support.footprint(1) <= _ONE_AT_A_TIME["floats"]
    if quick and not support.learner.transductive:
        parts, method = torch.cat(list(parts)).split(1), "leave-one-out"
    logits, likeness = [], []
    for rows in parts:
        rest = support.without(rows)
        logits.append(rest.logits(support.features[rows]))
        likeness.append(rest.likeness(support.features[rows]))
    rows = torch.cat(list(parts))
    scores = torch.cat(logits), torch.cat(likeness)
    return HeldOut(rows, support.labels[rows], *scores, method, 1 - len(rows) / len(parts) / count)
