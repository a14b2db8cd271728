"""Encoders: a backbone and its attention."""

from .gated import Encoder, Encoding
from .rap import RAP

__all__ = ["RAP", "Encoder", "Encoding"]
