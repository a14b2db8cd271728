"""Random numbers as a pure function of their coordinates, such as (seed, stream, episode).

No generator has a state to save, so any episode can be drawn at any time, on any rank, and the
draws do not change with a library's version.
"""

import zlib
from collections.abc import Sequence
from typing import TypeVar

import numpy as np

T = TypeVar("T")


def hashed(*keys: int | str | np.ndarray) -> np.ndarray:
    """SplitMix64 of the keys, which broadcast together: non-negative int64, at least 1-D."""
    state = np.zeros(1, np.uint64)
    for key in keys:
        number = zlib.crc32(key.encode(errors="surrogatepass")) if isinstance(key, str) else key
        state = (state ^ np.asarray(number).astype(np.uint64)) + np.uint64(0x9E3779B97F4A7C15)
        state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        state ^= state >> np.uint64(31)
    return (state >> np.uint64(1)).astype(np.int64)


def permutation(count: int, *keys: int | str | np.ndarray) -> np.ndarray:
    """The numbers below `count` in random order."""
    return hashed(*keys, np.arange(count)).argsort()


def shuffled(items: Sequence[T], *keys: int | str) -> list[T]:
    """`items` in random order."""
    return [items[index] for index in permutation(len(items), *keys)]


def choose(keys: np.ndarray, sizes: np.ndarray | int, count: int) -> np.ndarray:
    """For each key, `count` distinct numbers below its size: (...) -> (..., count).

    The cost does not depend on the sizes, and a larger `count` only appends to the draw.
    """
    turn = np.arange(count).reshape(-1, *[1] * keys.ndim)
    picks = hashed(keys, turn) % (sizes - turn)
    # Each pick is a rank among the numbers not yet taken: a Lehmer code, decoded from its end.
    for index in reversed(range(count - 1)):
        picks[index + 1 :] += picks[index + 1 :] >= picks[index]
    return np.moveaxis(picks, 0, -1)
