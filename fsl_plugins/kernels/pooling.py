"""Max pooling of a map that already exists."""

import torch
import torch.nn.functional as F
from torch import Tensor

from .batch_norm import Norm, running_statistics, scale_and_shift, track, uses_batch_statistics


def max_pool(y: Tensor, pool: tuple[int, ...]) -> Tensor:
    """Pool ``y`` (B,C,[T,]H,W) in its own precision."""
    if max(pool) == 1:
        return y
    if y.ndim == 4:
        return F.max_pool2d(y, pool)
    # CPU autocast would first copy the map to float32.
    with torch.autocast("cpu", enabled=False):
        return F.max_pool3d(y, pool)


def fusible_norm_relu_pool(y: Tensor, norm: Norm, pool: tuple[int, ...]) -> Tensor:
    """Map ``y`` (B,C,[T,]H,W) to (B,C,[T',]H',W') with reductions that Inductor fuses.

    Pooling commutes with normalisation and ReLU once channels of negative scale are flipped, so
    only the pooled map is normalised. Values that tie for a maximum share its gradient.
    """
    y = y.movedim(1, -1)
    if uses_batch_statistics(norm):
        var, mean = torch.var_mean(y.float(), dim=tuple(range(y.ndim - 1)), correction=0)
        track(norm, mean, var, count=y.numel() // y.shape[-1])
    else:
        mean, var = running_statistics(norm)
    scale, shift = scale_and_shift(norm, mean, var)

    # The gradient of amax looks for values equal to the maximum. Flipping a sign is exact, so it
    # finds them at whatever precision Inductor recomputes them; normalised values would not be.
    sign = torch.where(scale < 0, -1, 1).to(y.dtype)
    windows = y * sign
    for axis, size in reversed(list(enumerate(pool, start=1))):
        count = y.shape[axis] // size
        windows = windows.narrow(axis, 0, count * size).unflatten(axis, (count, size))
    pooled = windows.amax(tuple(range(2, windows.ndim, 2)))
    return (pooled * (sign * scale) + shift).relu().to(y.dtype).movedim(-1, 1)
