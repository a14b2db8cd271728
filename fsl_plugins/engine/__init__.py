"""Training and testing through the MMEngine Runner, whose traps are mended here."""

from . import hooks, loops
from .experiment import Experiment
from .runner import FewShotRunner

__all__ = ["Experiment", "FewShotRunner", "hooks", "loops"]
