"""The folded block on a GPU: operators that launch the Triton kernels.

They are opaque to ``torch.compile`` and safe to capture: launches depend on shapes alone. Programs
leave partial sums that PyTorch adds up, so there are no atomics and results are reproducible.

Clips have four channels, and the last holds ones. Its products with the others are the sums that
the mean needs, and its filters' gradient is that of the bias.
"""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .folding import Backend, conv_shape, pooled_shape, refuse_second_order

CHANNELS = 4
ONES = CHANNELS - 1
PROGRAMS = 528
"""The most programs that share a sum: four for each multiprocessor of an H100."""
RUN = 16
"""How many tiles of products the tensor cores add up by themselves."""


@torch.library.custom_op("fsl_plugins::patch_products", mutates_args=())
def _patch_products(clips: Tensor, depth: int) -> Tensor:
    options = _options(clips, depth) | {"RUN": RUN}
    if clips.dtype == torch.float32:
        options["ROWS"] = 2  # Two K x K sums leave few registers for the operands.
    tiles = _count_tiles(conv_shape(clips, depth), options)
    programs, rounds = _share(math.ceil(tiles / RUN))
    partial = clips.new_empty(programs, options["K"], options["K"], dtype=torch.float32)
    _launch("patch_products", (programs,), clips.contiguous(), partial, tiles, rounds, **options)
    size = 9 * depth * CHANNELS
    return partial[:, :size, :size].sum(0, dtype=torch.float64).contiguous()


@_patch_products.register_fake
def _(clips: Tensor, depth: int) -> Tensor:
    size = 9 * depth * CHANNELS
    return clips.new_empty(size, size, dtype=torch.float64)


@torch.library.custom_op("fsl_plugins::conv_relu_pool", mutates_args=())
def _conv_relu_pool(
    clips: Tensor, filters: Tensor, bias: Tensor, span: int
) -> tuple[Tensor, Tensor]:
    width, depth = filters.shape[:2]
    options = _pooling_options(clips, depth, span, width)
    rows = filters.flatten(1).to(clips.dtype)
    rows = F.pad(rows, [0, options["K"] - rows.shape[1]])
    out, winners = _empty_outputs(clips, filters, bias, span)
    grid = _count_tiles(out.shape[:4], options), math.ceil(width / options["BLOCK"])
    inputs = clips.contiguous(), rows.contiguous(), bias.contiguous()
    _launch("conv_relu_pool", grid, *inputs, out, winners, **options)
    return out, winners


def _empty_outputs(
    clips: Tensor, filters: Tensor, bias: Tensor, span: int
) -> tuple[Tensor, Tensor]:
    shape = *pooled_shape(clips, filters.shape[1], (span, 2, 2)), filters.shape[0]
    return clips.new_empty(shape), clips.new_empty(shape, dtype=torch.int8)


@torch.library.custom_op("fsl_plugins::filter_gradient", mutates_args=())
def _filter_gradient(clips: Tensor, grad: Tensor, winners: Tensor, depth: int, span: int) -> Tensor:
    width = grad.shape[-1]
    options = _pooling_options(clips, depth, span, width)
    tiles = _count_tiles(grad.shape[:4], options)
    programs, rounds = _share(tiles)
    partial = clips.new_empty(programs, width, options["K"], dtype=torch.float32)
    grid = programs, math.ceil(width / options["BLOCK"])
    inputs = clips.contiguous(), grad.contiguous(), winners.contiguous()
    _launch("filter_gradient", grid, *inputs, partial, tiles, rounds, **options)
    total = partial[..., : 9 * depth * CHANNELS].sum(0, dtype=torch.float32)
    return total.contiguous().view(width, depth, 3, 3, CHANNELS)


@_filter_gradient.register_fake
def _(clips: Tensor, grad: Tensor, winners: Tensor, depth: int, span: int) -> Tensor:
    return clips.new_empty(grad.shape[-1], depth, 3, 3, CHANNELS, dtype=torch.float32)


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    clips, filters, _, ctx.span = inputs
    ctx.depth = filters.shape[1]
    ctx.save_for_backward(clips, output[1])
    ctx.set_materialize_grads(False)


def _backward(ctx: Any, grad: Tensor | None, _: None) -> tuple[Tensor | None, ...]:
    refuse_second_order()
    if grad is None:
        return None, None, None, None
    clips, winners = ctx.saved_tensors
    grad_filters = _filter_gradient(clips, grad, winners, ctx.depth, ctx.span)
    return None, grad_filters, grad_filters[:, 0, 0, 0, ONES].clone(), None


_conv_relu_pool.register_fake(_empty_outputs)
_conv_relu_pool.register_autograd(_backward, setup_context=_save)


def patch_moments(clips: Tensor, depth: int) -> tuple[Tensor, Tensor]:
    """The mean (K,) and covariance (K,K) of the patches of ``clips`` (B,T,H,W,4)."""
    centre = clips.new_zeros(CHANNELS)
    # Centring keeps the products from cancelling. In bf16 it would round away more than it saves.
    if clips.dtype == torch.float32:
        centre = F.pad(clips.mean((0, 1, 2, 3))[:ONES], [0, 1])
        clips = clips - centre
    products = _patch_products(clips, depth) / math.prod(conv_shape(clips, depth))
    mean = products[ONES]
    return mean + centre.repeat(9 * depth), products - mean.outer(mean)


def conv_relu_pool(clips: Tensor, filters: Tensor, bias: Tensor, pool: tuple[int, ...]) -> Tensor:
    """Map ``clips`` (B,T,H,W,4) to (B,T',H',W',O) with ``filters`` (O,D,3,3,4), ``bias`` (O,).

    ``pool`` is (1,2,2) or (2,2,2).
    """
    return _conv_relu_pool(clips, filters, bias, pool[0])[0]


BACKEND = Backend(CHANNELS, patch_moments, conv_relu_pool)


def _options(clips: Tensor, depth: int) -> dict[str, Any]:
    """Launch options. Tiles fit the 99 KB of shared memory of the smallest supported GPUs."""
    _, frames, height, width, _ = clips.shape
    options = {"T": frames, "H": height, "W": width, "DEPTH": depth}
    options |= {"K": 128, "num_warps": 8} if depth == 3 else {"K": 64, "num_warps": 4}
    if clips.dtype == torch.float32:
        # Three TF32 products are as accurate as one in float32, and still use the tensor cores.
        return options | {"ROWS": 4, "COLS": 8, "PRECISION": "tf32x3", "num_stages": 2}
    return options | {"ROWS": 8, "COLS": 8, "PRECISION": None, "num_stages": 3}


def _pooling_options(clips: Tensor, depth: int, span: int, width: int) -> dict[str, Any]:
    block = 16 if width <= 16 else 32 if width <= 32 else 64
    return _options(clips, depth) | {"SPAN": span, "OUT": width, "BLOCK": block}


def _count_tiles(shape: tuple[int, ...], options: dict[str, Any]) -> int:
    batch, steps, height, width = shape
    return batch * steps * math.ceil(height / options["ROWS"]) * math.ceil(width / options["COLS"])


def _share(jobs: int) -> tuple[int, int]:
    """How many programs to start, and how many of the ``jobs`` each one takes."""
    rounds = math.ceil(jobs / PROGRAMS)
    return math.ceil(jobs / rounds), rounds


def _launch(name: str, grid: tuple[int, ...], clips: Tensor, *args: Any, **options: Any) -> None:
    from . import triton_kernels

    with torch.cuda.device_of(clips):
        getattr(triton_kernels, name)[grid](clips, *args, **options)
