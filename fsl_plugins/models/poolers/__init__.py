"""Poolers: a map in, features out."""

from .base import Pooler
from .first_order import AveragePooler, FlattenPooler, MaxPooler, NoPooler
from .second_order import BDCPooler, SecondOrderPooler

__all__ = [
    "AveragePooler",
    "BDCPooler",
    "FlattenPooler",
    "MaxPooler",
    "NoPooler",
    "Pooler",
    "SecondOrderPooler",
]
