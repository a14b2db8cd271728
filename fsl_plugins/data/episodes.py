"""Which examples form each episode or batch: a pure function of the seed and its number."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ..errors import InputError, listed
from .hashing import choose, hashed, permutation
from .subset import Subset

MAX_EXAMPLES = 100_000


@dataclass(frozen=True)
class Protocol:
    """Episodes of `way` classes, each with `shot` support examples and `query` queries."""

    way: int
    shot: int
    query: int

    def __post_init__(self) -> None:
        if (size := self.way * (self.shot + self.query)) > MAX_EXAMPLES:
            raise InputError(
                f"An episode of {size:,} examples is over the limit of {MAX_EXAMPLES:,}. "
                "Lower --way, --shot or --query."
            )

    @property
    def support(self) -> int:
        """S, the number of support examples."""
        return self.way * self.shot

    def labels(self) -> np.ndarray:
        """(S + Q,): the support examples' labels, then the queries'."""
        classes = np.arange(self.way)
        return np.concatenate([classes.repeat(self.shot), classes.repeat(self.query)])


class EpisodeSampler:
    """Draws episodes from a subset, having checked that it can supply them.

    If the examples have groups, no group is both in the support set and among the queries.
    """

    def __init__(self, subset: Subset, protocol: Protocol, seed: int, stream: str) -> None:
        self.subset, self.protocol, self.key = subset, protocol, hashed(seed, stream)
        if len(subset.classes) < protocol.way:
            raise InputError(
                f"{protocol.way}-way episodes need {protocol.way} classes, but the {subset.name} "
                f"split has {len(subset.classes)}: {listed(subset.classes)}. Lower --way, or "
                "give it more classes with --split."
            )
        needed = protocol.shot + protocol.query
        sizes = zip(subset.classes, subset.counts, strict=True)
        if small := [f"{name!r} has {count}" for name, count in sizes if count < needed]:
            raise InputError(
                f"Episodes need {needed} examples a class ({protocol.shot} shots + "
                f"{protocol.query} queries), but in the {subset.name} split {listed(small)}. "
                "Add examples, or lower --shot or --query."
            )
        self.groups: np.ndarray | None = None
        if subset.examples[0].group is not None:
            names = [str(example.group) for example in subset.examples]
            self.groups = np.unique(names, return_inverse=True)[1]
            for label in range(len(subset.classes)):
                self._draw_apart(self.key, np.array([label]), self.groups)

    def draw(self, numbers: np.ndarray) -> np.ndarray:
        """Episode numbers (E,) -> indices into the subset (E, S + Q), ordered as the labels."""
        way, shot, query = self.protocol.way, self.protocol.shot, self.protocol.query
        keys = hashed(self.key, numbers)
        classes = choose(keys, len(self.subset.classes), way)
        if self.groups is not None:
            episodes = zip(keys[:, None], classes, strict=True)
            picks = np.stack([self._draw_apart(*episode, self.groups) for episode in episodes])
        else:
            keys = hashed(keys[:, None], "members", classes)
            picks = choose(keys, self.subset.counts[classes], query + shot)
            picks = picks + self.subset.starts[classes][..., None]
        # Queries are picked first, so that scores at different shots are on the same queries.
        sides = picks[..., query:], picks[..., :query]
        return np.concatenate([side.reshape(len(numbers), -1) for side in sides], axis=1)

    def _draw_apart(self, key: np.ndarray, classes: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """Deal the groups to two sides at random until each can serve: (way, query + shot)."""
        starts, counts = self.subset.starts[classes], self.subset.counts[classes]
        members = [s + permutation(n, key, s) for s, n in zip(starts, counts, strict=True)]
        shot, query = self.protocol.shot, self.protocol.query
        for attempt in range(2000):
            asked = [hashed(key, "side", attempt, groups[own]) % 2 == 0 for own in members]
            picks = [
                np.concatenate([own[side][:query], own[~side][:shot]])
                for own, side in zip(members, asked, strict=True)
            ]
            if all(len(pick) == query + shot for pick in picks):
                return np.stack(picks)
        raise InputError(
            f"Cannot take {shot} shots and {query} queries from different groups of "
            f"{listed([self.subset.classes[label] for label in classes])}. "
            "Lower --shot or --query, or set data.groups=None."
        )


class BatchSampler:
    """Draws plain batches, going through the subset in a new order each epoch."""

    def __init__(self, subset: Subset, size: int, seed: int, stream: str) -> None:
        self.count, self.size = len(subset), min(size, len(subset))
        self.order = lru_cache(2)(lambda epoch: permutation(self.count, seed, stream, epoch))

    def draw(self, numbers: np.ndarray) -> np.ndarray:
        """Batch numbers (E,) -> indices into the subset (E, B)."""
        places = (divmod(int(number), self.count // self.size) for number in numbers)
        return np.stack([self.order(epoch)[i * self.size :][: self.size] for epoch, i in places])
