"""A block with fixed statistics and no gradient on a CPU, a few samples at a time."""

import torch
import torch.nn.functional as F
from torch import Tensor

from .batch_norm import Norm, running_statistics, scale_and_shift
from .cpu_thin import SLAB
from .folding import Conv
from .pooling import max_pool


def inference_block(
    x: Tensor, conv: Conv, norm: Norm, pool: tuple[int, ...], precision: torch.dtype
) -> Tensor:
    """Map ``x`` (B,C,[T,]H,W) to (B,O,[T',]H',W'), with ``norm`` folded into the weights."""
    scale, shift = scale_and_shift(norm, *running_statistics(norm))
    weight = (conv.weight * scale.view(-1, *[1] * (x.ndim - 1))).to(precision)
    bias = shift.to(precision)
    convolve = F.conv2d if x.ndim == 4 else F.conv3d
    # At least two samples a part: given only one, PyTorch may pass oneDNN over.
    at_once = max(2, SLAB // (conv.out_channels * x[0, 0].numel()))
    parts = x.tensor_split(max(1, len(x) // at_once))
    pooled = [max_pool(convolve(part, weight, bias, padding=conv.padding), pool) for part in parts]
    return (torch.cat(pooled) if len(pooled) > 1 else pooled[0]).relu_()
