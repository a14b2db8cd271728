"""The convolution block."""

import importlib.util
import shutil

import torch.nn.functional as F
from torch import Tensor, nn


def triton_works() -> bool:
    """Whether Triton is installed and has a C compiler for its launcher."""
    return bool(importlib.util.find_spec("triton") and shutil.which("gcc"))


def conv_block(x: Tensor, conv: nn.Module, norm: nn.Module, pool: tuple[int, ...]) -> Tensor:
    """``max_pool(relu(norm(conv(x))), pool)`` for ``x`` of (B,C,H,W) or (B,C,T,H,W)."""
    return norm_relu_pool(conv(x), norm, pool)


def norm_relu_pool(y: Tensor, norm: nn.Module, pool: tuple[int, ...]) -> Tensor:
    """``max_pool(relu(norm(y)), pool)`` for ``y`` of (B,C,H,W) or (B,C,T,H,W)."""
    y = norm(y)
    if max(pool) > 1:
        y = F.max_pool3d(y, pool) if len(pool) == 3 else F.max_pool2d(y, pool)
    return y.relu()
