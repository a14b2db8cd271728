"""Models: clips -> encoder (backbone and attention) -> pooler -> head -> logits."""

from .attention import Attention
from .backbones import Backbone
from .encoders import Encoder, Encoding
from .heads import Head
from .learners import Learner
from .losses import Loss
from .poolers import Pooler
from .self_supervision import SelfSupervision

__all__ = [
    "Attention",
    "Backbone",
    "Encoder",
    "Encoding",
    "Head",
    "Learner",
    "Loss",
    "Pooler",
    "SelfSupervision",
]
