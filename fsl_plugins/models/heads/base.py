"""The base of all heads."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol

import torch.nn.functional as F
from torch import Tensor, nn

State = tuple[Tensor, ...]


class Preparation(Protocol):
    """What a head may see before it is tested. Nothing is computed until it is asked for."""

    def base_features(self) -> Tensor:
        """Features of training examples, (N, ...)."""

    def validators(self, shots: Sequence[int]) -> dict[int, Callable[[], float]]:
        """For each shot that the validation classes allow, a call that scores the head as it is."""


class Head(nn.Module):
    """Scores queries against a support set. Only `forward` is required.

    It is built with `in_shape`, one feature's shape, and `kind`, what the pooler produces, if
    it names them.

    Attributes:
        accepts: The kinds of features that it takes.
        transductive: Whether a query's logits depend on the other queries.
    """

    accepts: tuple[str, ...] = ("vector", "sequence", "matrix", "map")
    transductive = False

    @property
    def trainable(self) -> bool:
        """Whether it has weights. A head that has none can be swapped in at test time."""
        return any(True for _ in self.parameters())

    def forward(self, support: Tensor, labels: Tensor, query: Tensor, way: int) -> Tensor:
        """(E, S, ...), (E, S), (E, Q, ...) -> logits (E, Q, way). Shots may differ by class."""
        raise NotImplementedError

    def loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        """(E, Q, way), (E, Q) -> a scalar. Cross-entropy by default."""
        return F.cross_entropy(logits.flatten(0, 1), targets.flatten())

    def prepare(self, data: Preparation) -> None:
        """Set buffers from base or validation features, before validation and testing."""

    @contextmanager
    def applied_once(self, features: Tensor) -> Iterator[Tensor]:
        """Testing reuses each file's features, (N, ...), in many episodes. A head may do here
        what it would do to each on its own, and skip that while the block lasts."""
        yield features

    def fit(self, support: Tensor, labels: Tensor, way: int) -> State:
        """Digest a support set once, for any number of calls of `score`."""
        return support, labels

    def score(self, state: State, query: Tensor, way: int) -> Tensor:
        """What `fit` gave, and (E, Q, ...) -> logits (E, Q, way)."""
        return self(*state, query, way)

    def footprint(self, support: int, queries: int, way: int, width: int) -> int:
        """Roughly the floats that one episode needs at once, given `width` floats a feature."""
        return (support + queries) * width


class FittedHead(Head):
    """A head that is written as `fit` and `score`, so that queries can stream past it."""

    def forward(self, support: Tensor, labels: Tensor, query: Tensor, way: int) -> Tensor:
        return self.score(self.fit(support, labels, way), query, way)
