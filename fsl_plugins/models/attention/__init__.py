"""Attention: gates that follow a backbone's stage."""

from .arn import SpatialAttention, TemporalAttention
from .base import Attention
from .channel import CBAM, SE

__all__ = ["CBAM", "SE", "Attention", "SpatialAttention", "TemporalAttention"]
