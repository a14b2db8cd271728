"""Heads: features of the support set and the queries in, logits out."""

from .base import FittedHead, Head, Preparation
from .discriminant import DiscriminantHead
from .finetune import BaselineHead, CosineHead
from .frame_matching import BiMHMHead, OTAMHead
from .frn import FRNHead
from .laplacian_shot import LaplacianShotHead
from .matching import MatchingHead
from .patch import PatchHead
from .prototype import ProtoHead
from .relation import RelationHead
from .simple_shot import SimpleShotHead
from .tim import TIMHead
from .trx import TRXHead

__all__ = [
    "BaselineHead",
    "BiMHMHead",
    "CosineHead",
    "DiscriminantHead",
    "FRNHead",
    "FittedHead",
    "Head",
    "LaplacianShotHead",
    "MatchingHead",
    "OTAMHead",
    "PatchHead",
    "Preparation",
    "ProtoHead",
    "RelationHead",
    "SimpleShotHead",
    "TIMHead",
    "TRXHead",
]
