"""Poolers: a map in, features out."""

from .base import Pooler
from .first_order import AveragePooler, MaxPooler, NoPooler
from .second_order import SecondOrderPooler

__all__ = ["AveragePooler", "MaxPooler", "NoPooler", "Pooler", "SecondOrderPooler"]
