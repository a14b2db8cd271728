"""Learners: whole models, and the objective that each trains on."""

from .episodic import Learner

__all__ = ["Learner"]
