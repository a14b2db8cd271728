"""What a learner asks of the data, and what it gets."""

from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class Stream:
    """A source of training batches.

    Attributes:
        part: ``train``, or ``reward`` for data that the training loss never sees.
        episodic: Episodes, or plain batches labelled with their class in the whole part.
        augment: Whether the config's augmentation applies.
        query: Queries a class, if not the training protocol's.
    """

    part: str = "train"
    episodic: bool = True
    augment: bool = True
    query: int | None = None


@dataclass(frozen=True)
class Batch:
    """E episodes, each S support examples and then Q queries. A plain batch has E = 1 and S = 0.

    Attributes:
        clips: (E * (S + Q), C, T, H, W), normalised.
        labels: (E, S + Q), from 0 to ``way - 1``.
        way: Number of classes.
        support: S.
        embedded: Whether `clips` holds features that a frozen encoder and pooler made earlier.
    """

    clips: Tensor
    labels: Tensor
    way: int
    support: int
    embedded: bool = False

    @property
    def targets(self) -> Tensor:
        """The queries' labels, (E, Q)."""
        return self.labels[:, self.support :]

    def episodes(self, features: Tensor) -> tuple[Tensor, Tensor, Tensor, int]:
        """Arrange a feature a clip, (E * (S + Q), ...), as a head's four arguments."""
        features = features.unflatten(0, self.labels.shape)
        cut = self.support
        return features[:, :cut], self.labels[:, :cut], features[:, cut:], self.way
