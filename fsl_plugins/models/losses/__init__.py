"""Extra losses, which any learner adds to its own in training."""

from .base import Loss, Pass
from .self_supervised import Alignment, Discriminator

__all__ = ["Alignment", "Discriminator", "Loss", "Pass"]
