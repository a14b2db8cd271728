"""Rotation."""

from torch import Tensor

from ...registry import SELF_SUPERVISIONS
from .base import SelfSupervision


@SELF_SUPERVISIONS.register_module()
class Rotation(SelfSupervision):
    """Turn the whole clip anticlockwise by 0, 90, 180 or 270 degrees."""

    count = 4

    def variants(self, positions: Tensor) -> list[Tensor]:
        return [positions.rot90(turns) for turns in range(4)]
