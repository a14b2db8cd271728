"""Convolution and batch norm whose second derivatives are about as fast as their first.

PyTorch differentiates a convolution's backward by convolving with kernels as large as the map,
for which no library has a fast routine, and batch norm's by dozens of separate passes.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

INPUT, WEIGHT, OUTPUT = range(3)


@dataclass(frozen=True)
class _Geometry:
    shapes: tuple[torch.Size, torch.Size]
    settings: tuple


class _Side(torch.autograd.Function):
    """The operand `missing`, from the other two in order.

    ``sum(conv(x, w) * y)`` is linear in each of x, w and y. So every derivative, of any order,
    is one of three ordinary routines: that sum's gradient for one operand, given the other two.
    """

    generate_vmap_rule = True

    @staticmethod
    def forward(first: Tensor, second: Tensor, missing: int, geometry: _Geometry) -> Tensor:
        if missing == OUTPUT:
            return torch.convolution(first, second, None, *geometry.settings)
        # The routine reads only the shape of the operand that it is asked for.
        blank = first.new_empty(1).expand(geometry.shapes[missing])
        operands = (blank, first) if missing == INPUT else (first, blank)
        wanted = [missing == INPUT, missing == WEIGHT, False]
        backward = torch.ops.aten.convolution_backward
        return backward(second, *operands, None, *geometry.settings, wanted)[missing]

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple, output: Tensor) -> None:
        ctx.save_for_backward(*inputs[:2])
        ctx.missing, ctx.geometry = inputs[2:]

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple:
        operands = list(ctx.saved_tensors)
        operands.insert(ctx.missing, grad)
        given = [side for side in range(3) if side != ctx.missing]
        gradients = [
            _Side.apply(*operands[:side], *operands[side + 1 :], side, ctx.geometry)
            if needed
            else None
            for side, needed in zip(given, ctx.needs_input_grad, strict=False)
        ]
        return *gradients, None, None


def conv2d_twice(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    groups: int,
) -> Tensor:
    """As `F.conv2d`, on (B,C,H,W), for gradients that are differentiated again."""
    if torch.is_autocast_enabled(x.device.type):
        precision = torch.get_autocast_dtype(x.device.type)
        x, weight = x.to(precision), weight.to(precision)
    settings = stride, padding, dilation, False, (0, 0), groups
    y = _Side.apply(x, weight, OUTPUT, _Geometry((x.shape, weight.shape), settings))
    return y if bias is None else y + bias.to(y.dtype)[:, None, None]


def _norm_backward(
    grad: Tensor, x: Tensor, weight: Tensor, mean: Tensor, inverse: Tensor, for_input: bool = True
) -> tuple[Tensor, Tensor, Tensor]:
    """The gradients of batch norm's input, weight and bias. `inverse` is 1 / std."""
    if grad.stride() != x.stride():  # with mixed layouts it takes ten times as long
        grad = torch.empty_like(x).copy_(grad)
    backward = torch.ops.aten.native_batch_norm_backward
    return backward(grad, x, weight, None, None, mean, inverse, True, 0.0, [for_input, True, True])


class _Norm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
        y, mean, inverse = torch.native_batch_norm(x, weight, bias, None, None, True, 0.0, eps)
        ctx.save_for_backward(x, weight, mean, inverse)
        return y

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple:
        return *_NormBackward.apply(grad, *ctx.saved_tensors), None


class _NormBackward(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *operands: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        ctx.save_for_backward(*operands)
        grad, x, weight, mean, inverse = operands
        return _norm_backward(grad, x, weight, mean, inverse)

    @staticmethod
    def backward(ctx: Any, v: Tensor, by_weight: Tensor, by_bias: Tensor) -> tuple:
        """With z the normalised input, the input's gradient was ``weight * P(g)``, where
        ``P(u) = (u - mean(u) - z * mean(u * z)) / std``. P is symmetric, and is z's Jacobian."""
        if torch.is_grad_enabled():
            raise RuntimeError("batch_norm_twice has no third derivative.")
        g, x, weight, mean, inverse = ctx.saved_tensors
        one, count = torch.ones_like(weight), x.numel() // len(weight)
        of_g, g_z, _ = _norm_backward(g, x, one, mean, inverse)
        of_v, v_z, _ = _norm_backward(v, x, one, mean, inverse)
        # The same routine sums v * P(g) in one pass, in float32.
        _, to_weight, _ = _norm_backward(v, of_g, one, 0 * one, one, for_input=False)

        def each(values: Tensor) -> Tensor:
            return values.to(x.dtype).view(-1, *[1] * (x.ndim - 2))

        z, share = (x - each(mean)).mul_(each(inverse)), weight * inverse / count
        to_g = torch.addcmul(each(by_bias), z, each(by_weight)).addcmul_(of_v, each(weight))
        to_x = of_g.mul_(each(by_weight - share * v_z)).addcmul_(of_v, each(-share * g_z))
        return to_g, to_x.addcmul_(z, each(-share * to_weight)), to_weight, None, None


def batch_norm_twice(x: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    """Batch norm of (B,C,...) by its own statistics, for gradients that are differentiated again.

    It does not run under `vmap`.
    """
    return _Norm.apply(x, weight, bias, eps)
