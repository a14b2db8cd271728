"""Attention: gates that follow a backbone's stage."""

from .arn import SpatialAttention, TemporalAttention
from .base import Attention

__all__ = ["Attention", "SpatialAttention", "TemporalAttention"]
