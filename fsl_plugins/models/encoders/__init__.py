"""Encoders: a backbone and its attention."""

from .gated import Encoder, Encoding

__all__ = ["Encoder", "Encoding"]
