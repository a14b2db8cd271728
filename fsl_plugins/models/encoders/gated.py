"""The ordinary encoder, and what every encoder returns."""

from collections.abc import Mapping
from dataclasses import dataclass

from torch import Tensor, nn

from ...errors import InputError
from ...registry import ATTENTIONS, BACKBONES, ENCODERS
from ..shapes import Shape, output_shape


@dataclass(frozen=True)
class Encoding:
    """All that poolers, losses and `explain` may know of an encoder's pass.

    Attributes:
        map: (B, C, T, H, W), after all attention.
        ungated: The last stage's own output, before any gate that follows it.
        attention: Name -> gate, (B, C or 1, T or 1, H or 1, W or 1).
        log_probs: (B, steps), of the actions that a stochastic encoder took.
        earlier: For such an encoder, the map after each step before the last, without gradient.
    """

    map: Tensor
    ungated: Tensor
    attention: dict[str, Tensor]
    log_probs: Tensor | None = None
    earlier: tuple[Tensor, ...] = ()

    def split(self, count: int) -> tuple["Encoding", "Encoding"]:
        """The maps and gates of the first `count` clips, and of the rest."""
        # One `split` has one gradient to assemble; two slices would each pad theirs with zeros.
        sizes = [count, len(self.map) - count]
        maps, ungated = self.map.split(sizes), self.ungated.split(sizes)
        gates = {name: gate.split(sizes) for name, gate in self.attention.items()}
        first, rest = (
            Encoding(maps[i], ungated[i], {name: gates[name][i] for name in gates}) for i in (0, 1)
        )
        return first, rest


@ENCODERS.register_module()
class Encoder(nn.Module):
    """A backbone with named gates. Gates after the same stage all see its output, and multiply.

    Args:
        backbone: A backbone's config.
        attention: Name -> an attention's config, where ``after=N`` places it after the Nth stage
            instead of the last.
        frozen_stages: How many stages do not learn; -1 for all.
        in_shape: (C, T, H, W) of a clip (given by the builder).

    Attributes:
        out_shape: (C, T, H, W) of the map.
        gate_shapes: Name -> the shape of one clip's gate.
    """

    def __init__(
        self,
        backbone: dict,
        attention: Mapping[str, dict | None] | None = None,
        frozen_stages: int = 0,
        *,
        in_shape: Shape,
    ) -> None:
        super().__init__()
        self.backbone = BACKBONES.build(backbone, in_channels=in_shape[0], in_shape=in_shape)
        self.depth = len(self.backbone.stages)
        self.backbone.freeze(self.depth if frozen_stages == -1 else frozen_stages)
        self.shapes = [in_shape]  # after 0, 1, 2, ... stages
        for stage in range(self.depth):
            self.shapes.append(output_shape(self.backbone, self.shapes[-1], stage, stage + 1))
        self.out_shape = self.shapes[-1]

        self.gates = nn.ModuleDict()
        self.gate_shapes: dict[str, Shape] = {}
        self.places: dict[int, list[str]] = {self.depth: []}
        for name, settings in (attention or {}).items():
            if not isinstance(settings, dict | None):
                raise InputError("Gates have names: attention=dict(NAME=dict(type=...)).")
            if settings is not None:
                self._add_gate(name, dict(settings))

    def shape_after(self, stage: int) -> Shape:
        """(C, T, H, W) after the Nth stage."""
        if not 1 <= stage <= self.depth:
            raise InputError(
                f"Attention cannot follow stage {stage}: {type(self.backbone).__name__} can be "
                f"cut only after stages 1 to {self.depth}."
            )
        return self.shapes[stage]

    def _add_gate(self, name: str, settings: dict) -> None:
        stage = settings.pop("after", self.depth)
        shape = self.shape_after(stage)
        self.gates[name] = ATTENTIONS.build(settings, in_channels=shape[0], in_shape=shape)
        self.gate_shapes[name] = found = output_shape(self.gates[name], shape)
        if len(found) != 4 or any(a not in (1, b) for a, b in zip(found, shape, strict=True)):
            raise InputError(
                f"The gate {name!r} has shape {found} a clip, but the map's (C, T, H, W) is "
                f"{shape}. Each of its four axes must match, or be 1."
            )
        self.places.setdefault(stage, []).append(name)

    def forward(self, x: Tensor) -> Encoding:
        """Encode clips, (B, C, T, H, W)."""
        gates, done = {}, 0
        for stage in sorted(self.places):
            x = ungated = self.backbone(x, done, stage)
            for name in self.places[stage]:
                gates[name] = self.gates[name](ungated)
                x = x * gates[name]
            done = stage
        return Encoding(x, ungated, gates)
