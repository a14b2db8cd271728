"""The one resize that training, testing, prediction and export share."""

import torch.nn.functional as F
from torch import Tensor


def resize(frames: Tensor, size: int) -> Tensor:
    """Squash whole frames to a square, with antialiasing: (T, H, W, C) -> (T, size, size, C)."""
    planes = frames.permute(0, 3, 1, 2)
    planes = F.interpolate(planes, (size, size), mode="bilinear", antialias=True)
    return planes.permute(0, 2, 3, 1)


def centre(length: int, kept: int) -> slice:
    """The middle `kept` of `length` positions."""
    start = (length - kept) // 2
    return slice(start, start + kept)
