"""Jigsaws: cut a clip into equal cells, in time or in space, and shuffle them."""

from itertools import permutations, product

import numpy as np
from torch import Tensor

from ...errors import InputError
from ...registry import SELF_SUPERVISIONS
from ..shapes import Shape
from .base import SelfSupervision


def distant_orders(cells: int, count: int) -> list[list[int]]:
    """Up to `count` permutations: the identity, then each as far as can be from those before."""
    orders = np.array(list(permutations(range(cells))))
    chosen, distance = [], np.full(len(orders), cells)
    for _ in range(min(count, len(orders))):
        chosen.append(orders[distance.argmax()])
        distance = np.minimum(distance, (orders != chosen[-1]).sum(1))
    return [order.tolist() for order in chosen]


def _cut(length: int, cells: int) -> list[slice]:
    """Equal cells from end to end. Any remainder lies between them, and stays where it is."""
    side = length // cells
    starts = [cell * (length - side) // (cells - 1) for cell in range(cells)]
    return [slice(start, start + side) for start in starts]


class _Jigsaw(SelfSupervision):
    def __init__(self, cells_an_axis: int, patterns: int) -> None:
        self.cells = cells_an_axis
        self.orders = distant_orders(cells_an_axis ** (1 if self.temporal else 2), patterns)
        self.count = len(self.orders)

    def variants(self, positions: Tensor) -> list[Tensor]:
        cells = list(product(*[_cut(length, self.cells) for length in positions.shape]))
        shuffled = [positions.clone() for _ in self.orders]
        for grid, order in zip(shuffled, self.orders, strict=True):
            for place, source in zip(cells, order, strict=True):
                grid[place] = positions[cells[source]]
        return shuffled


@SELF_SUPERVISIONS.register_module()
class SpatialJigsaw(_Jigsaw):
    """Shuffle the four quadrants, alike in every frame, in one of `patterns` ways."""

    def __init__(self, patterns: int = 10) -> None:
        super().__init__(2, patterns)


@SELF_SUPERVISIONS.register_module()
class TemporalJigsaw(_Jigsaw):
    """Shuffle equal runs of frames, keeping the order inside each, in one of `patterns` ways.

    Runs are whole steps of the map, and at most 7: 20 frames make 5 runs of 4 with C3D.
    """

    temporal = True

    def __init__(self, map_shape: Shape, patterns: int = 10) -> None:
        steps = map_shape[1]
        if steps < 2:
            raise InputError(
                "TemporalJigsaw needs a map of at least 2 frames; this one has 1. Raise --frames."
            )
        runs = min(range(2, 8), key=lambda runs: (steps % runs, -runs))
        super().__init__(runs, patterns)
