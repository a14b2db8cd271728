"""Configs: finding and reading them, applying options, and checking the result."""

from .files import read_config, shipped_configs
from .options import Options, resolve
from .schema import Config, differences
from .values import parse_value

__all__ = [
    "Config",
    "Options",
    "differences",
    "parse_value",
    "read_config",
    "resolve",
    "shipped_configs",
]
