"""The base of all extra losses."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from torch import Tensor, nn

from ...batch import Batch, Stream
from ..encoders import Encoding


@dataclass(frozen=True)
class Assessment:
    """How a learner did on one batch.

    Attributes:
        loss: Its own loss.
        encoding: The encoding behind that loss.
        logits: Gives the queries' logits, (E, Q, way), had the encoding's map been another.
    """

    loss: Tensor
    encoding: Encoding
    logits: Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Pass:
    """One training pass, as a loss sees it.

    Attributes:
        batches: Stream name -> batch.
        assess: Runs the learner on another batch, as in training.
        encoding: Of the ``train`` batch.
        transformed: Of the same clips after the self-supervised transforms in `draw`, (B,).
    """

    batches: Mapping[str, Batch]
    assess: Callable[[Batch], Assessment]
    encoding: Encoding
    transformed: Encoding | None = None
    draw: Tensor | None = None


class Loss(nn.Module):
    """A term of the objective. It is built with the learner's `encoder`, to read shapes from,
    its self-supervised `task`, and whether it is `few_shot`, if it names them.

    Attributes:
        weight: Its factor in the total.
        streams: Name -> the data that it needs besides the ``train`` batch.
    """

    def __init__(self, weight: float = 1.0) -> None:
        super().__init__()
        self.weight = float(weight)
        self.streams: dict[str, Stream] = {}

    def forward(self, run: Pass) -> Tensor:
        """The unweighted loss, a scalar."""
        raise NotImplementedError
