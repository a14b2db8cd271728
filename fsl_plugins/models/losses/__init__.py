"""Extra losses, which any learner adds to its own in training."""

from .base import Assessment, Loss, Pass
from .reward import Reward, ValidationLoss
from .self_supervised import Alignment, Discriminator

__all__ = ["Alignment", "Assessment", "Discriminator", "Loss", "Pass", "Reward", "ValidationLoss"]
