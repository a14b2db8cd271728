"""Data sets: where their files are, and how their classes are split."""

from . import images, videos
from .base import Dataset

__all__ = ["Dataset", "images", "videos"]
