"""A data set. One with files would override `scan`, and return ``self.example(path)``."""

import numpy as np

from fsl_plugins import Dataset
from fsl_plugins.data import ArraySource, Example
from fsl_plugins.registry import DATASETS


def _stripes(angle: float, period: float, random: np.random.Generator) -> np.ndarray:
    """(1, 32, 32, 3) uint8."""
    down, across = np.mgrid[:32, :32]
    along = across * np.cos(angle) + down * np.sin(angle)
    wave = np.sin(2 * np.pi * (along / period + random.random()))[None, ..., None]
    return (128 + 60 * wave + random.uniform(-60, 60, (1, 32, 32, 3))).astype(np.uint8)


@DATASETS.register_module("stripes")
class Stripes(Dataset):
    """Noisy stripes, drawn on the spot. A class is an angle and a width."""

    def index(self) -> dict[str, dict[str, list[Example]]]:
        random, classes = np.random.default_rng(0), {}
        for degrees in range(0, 180, 20):
            for period in (4, 7, 12):
                name = f"{degrees}deg_{period}px"
                pictures = (_stripes(np.radians(degrees), period, random) for _ in range(20))
                classes[name] = [
                    Example(f"{name}/{n}", ArraySource(pixels)) for n, pixels in enumerate(pictures)
                ]
        return {"all": classes}
