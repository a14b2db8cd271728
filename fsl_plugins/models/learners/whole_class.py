"""Learners that train by ordinary classification of all their training classes."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...batch import Batch, Stream
from ...errors import InputError
from ...registry import LEARNERS
from ..heads import ProtoHead
from ..heads.classwise import membership
from .episodic import Learner


@LEARNERS.register_module()
class WholeClass(Learner):
    """Trains a classifier of the base classes, then meets new ones with a head of no weights.

    Any episode that a loss asks about in training is scored by its prototypes, since the
    classifier knows nothing of its classes.

    Args:
        num_classes: The number of base classes (given by the builder).
        cosine: The logits are this times the cosine to each class; None is a linear layer.
        class_norms: Multiply a cosine by the norm of its class's weights, as Baseline++ does.
        margin: Taken from the true class's cosine, or logit; negative for Neg-Margin.
        label_smoothing: As in cross-entropy.
    """

    train_stream = Stream(episodic=False)

    def __init__(
        self,
        num_classes: int,
        cosine: float | None = None,
        class_norms: bool = False,
        margin: float = 0.0,
        label_smoothing: float = 0.0,
        **parts: Any,
    ) -> None:
        super().__init__(**parts)
        if self.head.trainable:
            raise InputError(
                f"{type(self.head).__name__} has weights, which whole-class training would leave "
                "untrained. Use the Episodic learner, or another head."
            )
        self.cosine, self.class_norms = cosine, class_norms
        self.margin, self.label_smoothing = float(margin), float(label_smoothing)
        self.classifier = nn.Linear(math.prod(self.feature_shape), num_classes, bias=not cosine)
        self.by_prototypes = ProtoHead()

    def class_logits(self, features: Tensor) -> Tensor:
        """(B, ...) -> (B, num_classes)."""
        if not self.cosine:
            return self.classifier(features.flatten(1))
        weight = self.classifier.weight
        weight = weight if self.class_norms else F.normalize(weight, dim=1)
        return self.cosine * F.linear(F.normalize(features.flatten(1), dim=1), weight)

    def batch_logits(self, batch: Batch, encoded: Tensor) -> Tensor:
        if batch.support:
            return self.by_prototypes(*batch.episodes(self.pooled(batch, encoded)))
        return self.class_logits(self.pooled(batch, encoded))[None]

    def batch_loss(self, batch: Batch, logits: Tensor) -> Tensor:
        if batch.support:
            return self.by_prototypes.loss(logits, batch.targets)
        if self.margin:
            gap = self.margin * (self.cosine or 1)
            logits = torch.sub(logits, membership(batch.targets, batch.way), alpha=gap)
        return F.cross_entropy(logits[0], batch.targets[0], label_smoothing=self.label_smoothing)


@LEARNERS.register_module()
class Classification(WholeClass):
    """Plain classification: trained as `WholeClass` is, and scored on new files of its classes."""

    few_shot = False
