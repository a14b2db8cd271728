"""Scores, their intervals, and plots."""

from .evaluator import Evaluator, embed
from .preparation import HeadData
from .scores import Score, interval

__all__ = ["Evaluator", "HeadData", "Score", "embed", "interval"]
