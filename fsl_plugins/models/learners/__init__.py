"""Learners: whole models, and the objective that each trains on."""

from .episodic import Learner
from .maml import MAML
from .whole_class import Classification, WholeClass

__all__ = ["MAML", "Classification", "Learner", "WholeClass"]
