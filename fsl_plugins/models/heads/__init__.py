"""Heads: features of the support set and the queries in, logits out."""

from .base import FittedHead, Head, Preparation
from .finetune import BaselineHead, CosineHead
from .frn import FRNHead
from .laplacian_shot import LaplacianShotHead
from .matching import MatchingHead
from .prototype import ProtoHead
from .relation import RelationHead
from .simple_shot import SimpleShotHead
from .tim import TIMHead

__all__ = [
    "BaselineHead",
    "CosineHead",
    "FRNHead",
    "FittedHead",
    "Head",
    "LaplacianShotHead",
    "MatchingHead",
    "Preparation",
    "ProtoHead",
    "RelationHead",
    "SimpleShotHead",
    "TIMHead",
]
