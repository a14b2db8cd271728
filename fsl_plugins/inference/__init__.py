"""Answers from a few examples: the classifier, and what checks, draws and exports it."""

from .classifier import FewShotClassifier, Prediction

__all__ = ["FewShotClassifier", "Prediction"]
