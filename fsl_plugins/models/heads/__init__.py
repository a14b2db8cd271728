"""Heads: features of the support set and the queries in, logits out."""

from .base import FittedHead, Head, Preparation
from .prototype import ProtoHead
from .relation import RelationHead

__all__ = ["FittedHead", "Head", "Preparation", "ProtoHead", "RelationHead"]
