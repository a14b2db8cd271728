"""Encoders: a backbone and its attention."""

from .gated import Encoder, Encoding
from .rap import RAP

__all__ = ["Encoder", "Encoding", "RAP"]
