"""Backbones: clips in, maps out."""

from .base import Backbone
from .conv import C3D

__all__ = ["C3D", "Backbone"]
