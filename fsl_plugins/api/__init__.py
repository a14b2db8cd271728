"""One call for each command."""

from .demonstration import demo
from .testing import test
from .training import train

__all__ = ["demo", "test", "train"]
