"""The folded block on a CPU, a cache-sized slab at a time."""

import math
from collections.abc import Iterator
from itertools import product
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .folding import Backend, conv_shape, pooled_shape, refuse_second_order

# Temporaries of this many values stay in cache, and malloc reuses them without page faults.
SLAB = 2**21


def patch_moments(clips: Tensor, depth: int) -> tuple[Tensor, Tensor]:
    """The mean (K,) and covariance (K,K) of the patches of ``clips`` (B,T,H,W,C).

    A deep patch is ``depth`` flat ones, so its products are sums of products between nearby
    frames. Each of those is computed once.
    """
    batch, frames, height, width = conv_shape(clips, depth)
    stored, channels = clips.shape[1], clips.shape[-1]
    size = 9 * channels
    # Centring keeps the float32 products from cancelling.
    centre = clips[:, stored // 2].mean((0, 1, 2), dtype=torch.float32)
    sums = torch.zeros(stored, size, dtype=torch.float64)
    lagged = torch.zeros(stored, size, depth * size, dtype=torch.float64)
    for part in clips.split(max(1, SLAB // (stored * size * height * width))):
        # All frames in one sequence: products that span two clips are computed but never read.
        planes = (part - centre).flatten(0, 1).movedim(3, 1)
        planes = F.pad(planes, [0] * 7 + [depth - 1]).contiguous()
        flat = planes.unfold(2, height, 1).unfold(3, width, 1).movedim(1, 3)
        flat = flat.reshape(len(planes), size, height * width)
        onward = flat.flatten(0, 1).unfold(0, depth * size, size)
        flat = flat[: len(onward)]
        sums += flat.sum(2).unflatten(0, (-1, stored)).sum(0)
        with torch.autocast("cpu", enabled=False):
            lagged += (flat @ onward).unflatten(0, (-1, stored)).sum(0)

    def block(i: int, j: int) -> Tensor:
        return lagged[i : i + frames].sum(0).split(size, 1)[j - i] if i <= j else block(j, i).T

    count = batch * frames * height * width
    taps = range(depth)
    mean = torch.cat([sums[i : i + frames].sum(0) for i in taps]) / count
    products = torch.cat([torch.cat([block(i, j) for j in taps], 1) for i in taps]) / count
    return mean + centre.repeat(9 * depth), products - mean.outer(mean)


def conv_relu_pool(clips: Tensor, filters: Tensor, bias: Tensor, pool: tuple[int, ...]) -> Tensor:
    """Map ``clips`` (B,T,H,W,C) to (B,T',H',W',O) with ``filters`` (O,D,3,3,C), ``bias`` (O,)."""
    return _ConvReluPool.apply(clips, filters, bias, pool)


BACKEND = Backend(None, patch_moments, conv_relu_pool)


class _ConvReluPool(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, clips: Tensor, filters: Tensor, bias: Tensor, pool: tuple[int, ...]
    ) -> Tensor:
        width, depth = filters.shape[:2]
        weight = filters.movedim(1, 4).flatten(3).movedim(3, 1).to(clips.dtype)
        bias = bias.to(clips.dtype)
        out = clips.new_empty(*pooled_shape(clips, depth, pool), width)
        winners = []
        for where, frames in _slabs(clips, out, depth, pool):
            y = F.conv2d(frames.flatten(0, 1).movedim(3, 1), weight, bias)
            y = y.movedim(1, 3).unflatten(0, frames.shape[:2]).movedim(4, 1)
            # Autocast would pool in float32.
            with torch.autocast("cpu", enabled=False):
                pooled, winner = F.max_pool3d(y, pool, return_indices=True)
            torch.clamp_min(pooled.movedim(1, 4), 0, out=out[where])
            if any(ctx.needs_input_grad):
                winners.append(winner.int())
        ctx.save_for_backward(clips, out, *winners)
        ctx.depth, ctx.pool = depth, pool
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor, Tensor, None]:
        refuse_second_order()
        clips, out, *winners = ctx.saved_tensors
        width = out.shape[-1]
        grad_filters = torch.zeros(width, 9 * ctx.depth * clips.shape[-1], dtype=torch.float32)
        grad_bias = torch.zeros(width, dtype=torch.float32)
        slabs = _slabs(clips, out, ctx.depth, ctx.pool)
        for (where, frames), winner in zip(slabs, winners, strict=True):
            live = torch.ops.aten.threshold_backward(grad[where], out[where], 0).float()
            grad_bias += live.sum((0, 1, 2, 3))
            grad_filters += _sum_winning_patches(frames, winner.movedim(1, 4), live)
        return None, grad_filters.view(width, 3, 3, -1, ctx.depth).movedim(4, 1), grad_bias, None


def _slabs(
    clips: Tensor, out: Tensor, depth: int, pool: tuple[int, ...]
) -> Iterator[tuple[tuple[slice, slice], Tensor]]:
    """Yield a part of ``out`` and the frames (b,t,H,W,C*D) that it is computed from.

    With time stacked into the channels the convolution is 2-D, which oneDNN does much faster.
    """
    batch, steps = out.shape[:2]
    steps_at_once = max(1, SLAB // (out[0, 0].numel() * math.prod(pool)))
    clips_at_once = max(1, steps_at_once // steps)
    for clip, step in product(range(0, batch, clips_at_once), range(0, steps, steps_at_once)):
        some, stop = slice(clip, clip + clips_at_once), min(step + steps_at_once, steps)
        frames = clips[some, step * pool[0] : stop * pool[0] + depth - 1]
        yield (some, slice(step, stop)), frames.unfold(1, depth, 1).flatten(4).contiguous()


def _sum_winning_patches(frames: Tensor, winner: Tensor, grad: Tensor) -> Tensor:
    """The filters' gradient (O,K), from ``winner`` and ``grad`` (b,t',H',W',O)."""
    batch, columns, width = len(grad), grad.shape[3], grad.shape[4]
    patches = frames.float().unfold(2, 3, 1).unfold(3, 3, 1).movedim(4, -1).flatten(4).flatten(0, 3)
    first = torch.arange(0, len(patches), len(patches) // batch, dtype=torch.int32)
    rows = winner + first.view(-1, 1, 1, 1, 1)
    # One bag for each row and channel, so that neighbouring bags read the same patches.
    bags = F.embedding_bag(
        rows.mT.reshape(-1, columns),
        patches,
        per_sample_weights=grad.mT.reshape(-1, columns),
        mode="sum",
    )
    return bags.view(-1, width, patches.shape[1]).sum(0)
