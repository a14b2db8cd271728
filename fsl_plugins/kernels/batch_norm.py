"""Batch normalisation as one scale and one shift a channel."""

import torch
from torch import Tensor, nn

Norm = nn.BatchNorm2d | nn.BatchNorm3d


def uses_batch_statistics(norm: Norm) -> bool:
    """Whether ``norm`` would measure its input instead of reading its running statistics."""
    return norm.training or norm.running_mean is None


def running_statistics(norm: Norm) -> tuple[Tensor, Tensor]:
    """The running mean (C,) and variance (C,)."""
    assert norm.running_mean is not None and norm.running_var is not None
    return norm.running_mean, norm.running_var


def track(norm: Norm, mean: Tensor, var: Tensor, count: int) -> None:
    """Update ``norm`` as a batch of ``count`` values, ``mean`` and biased ``var`` (C,) would."""
    if not (norm.training and norm.track_running_stats):
        return
    assert norm.num_batches_tracked is not None
    norm.num_batches_tracked.add_(1)
    rate = 1 / int(norm.num_batches_tracked) if norm.momentum is None else norm.momentum
    running_mean, running_var = running_statistics(norm)
    if not torch.compiler.is_compiling():
        # A plain pass through the same layer has saved them for a backward that won't read them.
        running_mean, running_var = running_mean.data, running_var.data
    running_mean.lerp_(mean.detach().to(running_mean.dtype), rate)
    running_var.lerp_(var.detach().to(running_var.dtype) * (count / (count - 1)), rate)


def scale_and_shift(norm: Norm, mean: Tensor, var: Tensor) -> tuple[Tensor, Tensor]:
    """The (C,) pair for which ``norm(y) == y * scale + shift``, given the statistics (C,)."""
    scale = norm.weight * torch.rsqrt(var + norm.eps)
    return scale, norm.bias - mean * scale
