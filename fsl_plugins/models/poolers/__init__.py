"""Poolers: a map in, features out."""

from .base import Pooler
from .first_order import AveragePooler, FlattenPooler, FramePooler, MaxPooler, NoPooler
from .motion import MotionPooler
from .second_order import BDCPooler, SecondOrderPooler

__all__ = [
    "AveragePooler",
    "BDCPooler",
    "FlattenPooler",
    "FramePooler",
    "MaxPooler",
    "MotionPooler",
    "NoPooler",
    "Pooler",
    "SecondOrderPooler",
]
