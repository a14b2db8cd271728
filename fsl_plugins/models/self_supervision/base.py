"""The base of all self-supervised tasks."""

import torch
from torch import Tensor


class SelfSupervision:
    """A numbered set of transforms, which apply alike to a clip and to its attention map.

    It is built with `map_shape`, the encoder's (C, T, H, W), if it names it. A task that only
    moves positions about defines `variants`; any other overrides `apply`.

    Attributes:
        count: The number of transforms. Number 0 changes nothing.
        temporal: Whether it moves frames; otherwise it moves pixels within each frame.
    """

    count: int
    temporal = False

    def variants(self, positions: Tensor) -> list[Tensor]:
        """Each transform of a grid of position numbers: (T,) if `temporal`, else (H, W)."""
        raise NotImplementedError

    def draw(self, clips: int, device: torch.device) -> Tensor:
        """A transform's number for each of `clips` clips: (B,)."""
        return torch.randint(self.count, (clips,), device=device)

    def apply(self, x: Tensor, draw: Tensor) -> Tensor:
        """Transform each clip or map of `x`, (B, C, T, H, W), as `draw` says."""
        grid = x.shape[2:3] if self.temporal else x.shape[3:]
        positions = torch.arange(grid.numel(), device=x.device).view(grid)
        order = torch.stack(self.variants(positions)).flatten(1)[draw]
        # One gather serves a whole batch of different transforms, with fixed shapes.
        cells = x.movedim(1, -1).flatten(2, 3)  # (B, T, H * W, C)
        index = order[:, :, None, None] if self.temporal else order[:, None, :, None]
        moved = cells.gather(1 if self.temporal else 2, index.expand_as(cells))
        return moved.unflatten(2, x.shape[3:]).movedim(-1, 1)
