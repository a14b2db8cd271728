"""Self-supervision: transforms of a clip that losses can ask a model about."""

from .base import SelfSupervision
from .jigsaw import SpatialJigsaw, TemporalJigsaw
from .rotation import Rotation

__all__ = ["Rotation", "SelfSupervision", "SpatialJigsaw", "TemporalJigsaw"]
