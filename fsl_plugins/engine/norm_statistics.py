"""Re-estimating batch-norm statistics before validation."""

import torch
from mmengine.dist import broadcast
from torch.nn.modules.batchnorm import _BatchNorm

from ..runtime.devices import reseed
from .step import Objective


@torch.no_grad()
def refresh_norm_statistics(
    objective: Objective, batches: int, seed: int, device: torch.device
) -> None:
    """Average the statistics over the first `batches` training batches, with today's weights.

    Running averages lag behind the weights, so far early in training that a good model can
    score at chance. Training itself never reads them, so it is not disturbed.
    """
    norms = [
        part
        for part in objective.modules()
        if isinstance(part, _BatchNorm) and part.training and part.track_running_stats
    ]
    if norms and batches:
        momenta = [norm.momentum for norm in norms]
        for norm in norms:
            norm.reset_running_stats()
            norm.momentum = None  # a plain mean
        for number in range(batches):
            reseed(device, seed, "norm", number)
            objective(*objective.load(number))
        for norm, momentum in zip(norms, momenta, strict=True):
            norm.momentum = momentum
    for norm in norms:
        for statistic in norm.buffers():
            broadcast(statistic)
