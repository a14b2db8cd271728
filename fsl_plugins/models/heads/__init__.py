"""Heads: features of the support set and the queries in, logits out."""

from .base import FittedHead, Head, Preparation
from .finetune import BaselineHead, CosineHead
from .frame_matching import BiMHMHead, OTAMHead
from .frn import FRNHead
from .laplacian_shot import LaplacianShotHead
from .matching import MatchingHead
from .prototype import ProtoHead
from .relation import RelationHead
from .simple_shot import SimpleShotHead
from .tim import TIMHead
from .trx import TRXHead

__all__ = [
    "BaselineHead",
    "BiMHMHead",
    "CosineHead",
    "FRNHead",
    "FittedHead",
    "Head",
    "LaplacianShotHead",
    "MatchingHead",
    "OTAMHead",
    "Preparation",
    "ProtoHead",
    "RelationHead",
    "SimpleShotHead",
    "TIMHead",
    "TRXHead",
]
