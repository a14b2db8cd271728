"""Augmentations. Each runs on a whole batch, on its device, with one draw a clip."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..registry import AUGMENTATIONS


class Augmentation(nn.Module):
    """Changes clips at random. Built with `size` and `frames` if it names them.

    Attributes:
        spare_frames: It needs this many times the model's frames to be stored.
    """

    spare_frames = 1

    def forward(self, x: Tensor) -> Tensor:
        """(B, C, T, H, W) in [0, 1] -> the same. Draw from torch's generator, on x's device."""
        raise NotImplementedError


def _uniform(x: Tensor, low: float, high: float) -> Tensor:
    """One number a clip: (B,)."""
    return torch.rand(len(x), device=x.device) * (high - low) + low


def _each(values: Tensor) -> Tensor:
    return values[:, None, None, None, None]


def _warp(x: Tensor, rows: list[list[Tensor]], size: int) -> Tensor:
    """Sample each clip through its own 2x3 affine map, from output to input coordinates."""
    (a, b, c), (d, e, f) = ([entry[:, None, None] for entry in row] for row in rows)
    across = (torch.arange(size, device=x.device) * 2 + 1) / size - 1
    down = across[:, None]
    grid = torch.stack([a * across + b * down + c, d * across + e * down + f], dim=-1)
    planes = F.grid_sample(x.flatten(1, 2), grid, padding_mode="border", align_corners=False)
    return planes.unflatten(1, x.shape[1:3])


@AUGMENTATIONS.register_module()
class RandomResizedCrop(Augmentation):
    """Cut a box, with a share `scale` of the area and an aspect within `ratio`, and resize it."""

    def __init__(
        self, size: int, scale: tuple[float, float] = (0.08, 1.0), ratio: float = 4 / 3
    ) -> None:
        super().__init__()
        self.size, (self.low, self.high), self.skew = size, scale, math.log(ratio)

    def forward(self, x: Tensor) -> Tensor:
        area, aspect = _uniform(x, self.low, self.high), _uniform(x, -self.skew, self.skew).exp()
        width, height = (area * aspect).sqrt().clamp(max=1), (area / aspect).sqrt().clamp(max=1)
        left, top = _uniform(x, -1, 1) * (1 - width), _uniform(x, -1, 1) * (1 - height)
        zero = torch.zeros_like(area)
        return _warp(x, [[width, zero, left], [zero, height, top]], self.size)


@AUGMENTATIONS.register_module()
class RandomAffine(Augmentation):
    """Rotate by up to `degrees`, zoom by up to `zoom` and move by up to `shift` of the side."""

    def __init__(self, degrees: float = 0.0, zoom: float = 0.0, shift: float = 0.0) -> None:
        super().__init__()
        self.angle, self.zoom, self.reach = math.radians(degrees), zoom, 2 * shift

    def forward(self, x: Tensor) -> Tensor:
        angle = _uniform(x, -self.angle, self.angle)
        scale = _uniform(x, 1 - self.zoom, 1 + self.zoom)
        cos, sin = scale * angle.cos(), scale * angle.sin()
        left, top = _uniform(x, -self.reach, self.reach), _uniform(x, -self.reach, self.reach)
        return _warp(x, [[cos, -sin, left], [sin, cos, top]], x.shape[-1])


@AUGMENTATIONS.register_module()
class RandomFlip(Augmentation):
    """Mirror half of the clips. Not for classes such as swipe-left and swipe-right."""

    def forward(self, x: Tensor) -> Tensor:
        return torch.where(_each(_uniform(x, 0, 1) < 0.5), x.flip(-1), x)


@AUGMENTATIONS.register_module()
class ColorJitter(Augmentation):
    """Scale brightness, contrast and saturation, each by a factor within 1 +- `strength`."""

    def __init__(self, strength: float = 0.4) -> None:
        super().__init__()
        self.low, self.high = 1 - strength, 1 + strength

    def forward(self, x: Tensor) -> Tensor:
        brightness, contrast, colour = (_each(_uniform(x, self.low, self.high)) for _ in range(3))
        x = (x * brightness).clamp(0, 1)
        x = torch.lerp(self._grey(x).mean((2, 3, 4), keepdim=True), x, contrast).clamp(0, 1)
        return torch.lerp(self._grey(x), x, colour).clamp(0, 1)

    @staticmethod
    def _grey(x: Tensor) -> Tensor:
        return x if x.shape[1] == 1 else 0.299 * x[:, :1] + 0.587 * x[:, 1:2] + 0.114 * x[:, 2:]


@AUGMENTATIONS.register_module()
class TemporalCrop(Augmentation):
    """Spread the frames over a random stretch, at least a share `shortest` of the clip."""

    spare_frames = 2

    def __init__(self, frames: int, shortest: float = 0.7) -> None:
        super().__init__()
        self.frames, self.shortest = frames, shortest

    def forward(self, x: Tensor) -> Tensor:
        length = _uniform(x, self.shortest, 1)[:, None]
        start = _uniform(x, 0, 1)[:, None] * (1 - length)
        times = start + length * (torch.arange(self.frames, device=x.device) + 0.5) / self.frames
        picks = (times * x.shape[2]).long().clamp(max=x.shape[2] - 1)
        clips = torch.arange(len(x), device=x.device)[:, None]
        return x.transpose(1, 2)[clips, picks].transpose(1, 2)
