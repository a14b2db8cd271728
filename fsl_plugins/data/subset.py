"""The examples of one part of a split."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from .sources import Source


@dataclass(frozen=True)
class Example:
    """An image or clip of a data set.

    Attributes:
        name: Its place in the data set, whatever folder that is in.
        source: Its pixels.
        group: Its source video or performer, if episodes are to keep groups apart.
        turns: Quarter turns to apply, for data sets whose rotations are new classes.
    """

    name: str
    source: Source
    group: str | None = None
    turns: int = 0


class Subset:
    """Examples in a fixed order, class after class.

    Attributes:
        name: ``train``, ``val``, ``test`` or ``reward``.
        members: Class name -> its examples.
        classes: The names, sorted. A label is an index into them.
        examples: All N examples.
        labels: (N,).
        counts, starts: Each class's number of examples, and the index of its first.
    """

    def __init__(self, name: str, members: Mapping[str, Sequence[Example]]) -> None:
        self.name, self.members, self.classes = name, members, sorted(members)
        self.examples = [example for label in self.classes for example in members[label]]
        self.counts = np.array([len(members[label]) for label in self.classes], dtype=np.int64)
        self.starts = self.counts.cumsum() - self.counts
        self.labels = np.arange(len(self.classes)).repeat(self.counts)

    def __len__(self) -> int:
        return len(self.examples)

    def fingerprint(self) -> str:
        """A digest of the file list: equal lists give equal episodes."""
        listing = [(label, [e.name for e in self.members[label]]) for label in self.classes]
        return hashlib.sha256(ascii(listing).encode()).hexdigest()[:16]
