"""ARN's two losses on a transformed clip (Zhang et al., 2020, sections 3.4 and 3.5)."""

import math

import torch.nn.functional as F
from torch import Tensor, nn

from ...errors import InputError
from ...registry import LOSSES
from ..encoders import Encoder
from ..layers import ConvBlock, ConvNet
from ..self_supervision import SelfSupervision
from ..shapes import output_shape
from .base import Loss, Pass


def _required(task: SelfSupervision | None, loss: str) -> SelfSupervision:
    if task is None:
        raise InputError(f"{loss} needs a task: set model.self_supervision=dict(type='Rotation').")
    return task


@LOSSES.register_module()
class Discriminator(Loss):
    """Cross-entropy of a network that names a clip's transform. `weight` is the paper's beta."""

    def __init__(
        self,
        encoder: Encoder,
        task: SelfSupervision | None,
        weight: float = 0.3,
        channels: int = 64,
        hidden: int = 1024,
    ) -> None:
        super().__init__(weight)
        shape, temporal = encoder.out_shape, encoder.out_shape[1] > 1
        self.net = ConvNet(
            ConvBlock(shape[0], channels, (2, 2, 2), temporal),
            ConvBlock(channels, channels, (2, 2, 2), temporal),
            nn.Flatten(),
        )
        self.net.extend([nn.Linear(math.prod(output_shape(self.net, shape)), hidden), nn.ReLU()])
        self.name_transform = nn.Linear(hidden, _required(task, "Discriminator").count)

    def forward(self, run: Pass) -> Tensor:
        assert run.transformed is not None and run.draw is not None
        return F.cross_entropy(self.name_transform(self.net(run.transformed.ungated)), run.draw)


@LOSSES.register_module()
class Alignment(Loss):
    """Makes attention move with the clip: the mean of ``(|g(A(x)) - A(g(x))| - slack) ** 2``.

    It applies to every gate that the transform g would move. `weight` is the paper's gamma, and
    `slack` its lambda.
    """

    def __init__(
        self,
        encoder: Encoder,
        task: SelfSupervision | None,
        weight: float = 0.3,
        slack: float = 0.0,
    ) -> None:
        super().__init__(weight)
        self.task, self.slack = _required(task, "Alignment"), float(slack)
        moved = slice(1, 2) if self.task.temporal else slice(2, 4)
        self.gates = [name for name, shape in encoder.gate_shapes.items() if min(shape[moved]) > 1]
        if not self.gates:
            raise InputError(
                f"Alignment under {type(task).__name__} needs attention that varies in "
                f"{'time' if self.task.temporal else 'space'}; the encoder's gates are "
                f"{encoder.gate_shapes}, as (C, T, H, W). Add one, or drop the alignment loss."
            )

    def errors(self, run: Pass) -> list[Tensor]:
        """``|g(A(x)) - A(g(x))|`` for each aligned gate, in that gate's shape."""
        assert run.transformed is not None and run.draw is not None
        before, after = run.encoding.attention, run.transformed.attention
        return [
            (self.task.apply(before[name], run.draw) - after[name]).abs() for name in self.gates
        ]

    def forward(self, run: Pass) -> Tensor:
        first, *rest = ((error - self.slack).square().mean() for error in self.errors(run))
        return sum(rest, first)
