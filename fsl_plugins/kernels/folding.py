"""Fold batch normalisation into a thin convolution, in training too.

A filter ``w`` over patches with mean ``m`` and covariance ``S`` gives outputs with mean ``w m`` and
variance ``w S w``. So the batch statistics are known before the convolution runs, autograd
differentiates them, and the full-resolution map is only ever needed one pooling window at a time.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, dtype, nn

from .batch_norm import Norm, running_statistics, scale_and_shift, track, uses_batch_statistics

Conv = nn.Conv2d | nn.Conv3d


class Backend(NamedTuple):
    """The two passes over padded clips (B,T,H,W,C) that a device has to supply.

    A patch is (D,3,3,C), flattened to K values; its depth D is 3 for clips and 1 for images.
    """

    channels: int | None
    """The C that it needs, reached by adding channels of ones. None takes any."""
    patch_moments: Callable[[Tensor, int], tuple[Tensor, Tensor]]
    """(clips, D) to the float64 mean (K,) and covariance (K,K) of all patches."""
    conv_relu_pool: Callable[[Tensor, Tensor, Tensor, tuple[int, ...]], Tensor]
    """(clips, filters (O,D,3,3,C), bias (O,), pool) to the pooled map (B,T',H',W',O)."""


def folded_block(
    x: Tensor, conv: Conv, norm: Norm, pool: tuple[int, ...], precision: dtype, backend: Backend
) -> Tensor:
    """The block's output (B,O,[T',]H',W') for an ``x`` (B,C,[T,]H,W) that needs no gradient."""
    is_image = x.ndim == 4
    borders = [int(conv.padding[axis]) for axis in reversed(range(x.ndim - 2)) for _ in range(2)]
    clips = F.pad(x.to(precision).movedim(1, -1), [0, 0, *borders])
    filters = conv.weight.movedim(1, -1)
    if is_image:
        clips, filters, pool = clips.unsqueeze(1), filters.unsqueeze(1), (1, *pool)
    if backend.channels is not None:
        extra = [0, backend.channels - x.shape[1]]
        clips, filters = F.pad(clips, extra, value=1), F.pad(filters, extra)
    clips = clips.contiguous()

    if uses_batch_statistics(norm):
        depth = filters.shape[1]
        patch_mean, patch_cov = backend.patch_moments(clips, depth)
        # Float64, because an edge filter's variance is a small difference of large terms.
        rows = filters.flatten(1).double()
        mean = (rows * patch_mean).sum(1)
        var = (rows @ patch_cov * rows).sum(1).clamp_min(0)
        track(norm, mean, var, count=math.prod(conv_shape(clips, depth)))
    else:
        mean, var = running_statistics(norm)

    scale, shift = scale_and_shift(norm, mean, var)
    filters = filters * scale.float().view(-1, 1, 1, 1, 1)
    pooled = backend.conv_relu_pool(clips, filters, shift.float(), pool)
    return (pooled.squeeze(1) if is_image else pooled).movedim(-1, 1)


def conv_shape(clips: Tensor, depth: int) -> tuple[int, int, int, int]:
    """The (B,T,H,W) grid of patches in padded ``clips`` (B,T,H,W,C)."""
    batch, frames, height, width, _ = clips.shape
    return batch, frames - depth + 1, height - 2, width - 2


def pooled_shape(clips: Tensor, depth: int, pool: tuple[int, ...]) -> tuple[int, int, int, int]:
    """The (B,T',H',W') grid of whole pooling windows in padded ``clips`` (B,T,H,W,C)."""
    batch, frames, height, width = conv_shape(clips, depth)
    return batch, frames // pool[0], height // pool[1], width // pool[2]


def refuse_second_order() -> None:
    """Raise if the backward pass in progress is itself being recorded."""
    # `once_differentiable` is not enough: `autograd.grad` can prune its error away.
    if torch.is_grad_enabled():
        raise RuntimeError(
            "A fused block cannot be differentiated twice (create_graph=True). "
            "Call the plain layers instead."
        )
