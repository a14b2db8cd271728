"""Serving decoded clips to the device."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from .cache import Row, cache_home, load_rows
from .decode import unreadable
from .sources import Decoding
from .subset import Subset

RESIDENT_SHARE = 0.4  # of the GPU's free memory; the rest is for the model


def to_device(array: np.ndarray, device: torch.device) -> Tensor:
    """Copy without waiting for the GPU, which a copy from unpinned memory would do."""
    tensor = torch.from_numpy(np.ascontiguousarray(array))
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)


class Store:
    """A subset's clips: on the GPU if they fit, else read from the cache through pinned memory."""

    def __init__(
        self, rows: Sequence[Row], turns: Sequence[int], device: torch.device, resident: bool | None
    ) -> None:
        self.rows, self.turns, self.device = rows, turns, device
        self.shape = rows[0].clip.shape
        self.resident: Tensor | None = None
        if resident is None and device.type == "cuda":
            free, _ = torch.cuda.mem_get_info(device)
            resident = len(rows) * math.prod(self.shape) < RESIDENT_SHARE * free
        if resident:
            clips = torch.empty((len(rows), *self.shape), dtype=torch.uint8, device=device)
            for start in range(0, len(rows), 256):
                stop = min(start + 256, len(rows))
                clips[start:stop] = self.take(np.arange(start, stop))
            self.resident = clips

    def take(self, indices: np.ndarray) -> Tensor:
        """(B,) -> (B, T, H, W, C) uint8 on the device."""
        if self.resident is not None:
            return self.resident.index_select(0, to_device(indices, self.device))
        pinned = self.device.type == "cuda"
        clips = torch.empty((len(indices), *self.shape), dtype=torch.uint8, pin_memory=pinned)
        for out, index in zip(clips.numpy(), indices.tolist(), strict=True):
            clip, turns = self.rows[index].clip, self.turns[index]
            out[...] = np.rot90(clip, turns, axes=(1, 2)) if turns else clip
        return clips.to(self.device, non_blocking=True)


class Storage:
    """Opens stores, each once.

    Args:
        device: Where clips are wanted.
        cache: True for the default folder, another folder, or False to decode into memory.
        resident: Whether clips stay on the device. None: if it is a GPU and they fit.
    """

    def __init__(
        self, device: torch.device, cache: bool | str = True, resident: bool | None = None
    ) -> None:
        self.device, self.resident = device, resident
        self.home = cache_home() if cache is True else Path(cache) if cache else None
        self.stores: dict[tuple[Subset, Decoding], Store] = {}

    def open(self, subset: Subset, decoding: Decoding) -> Store:
        """The clips of `subset`, decoded now if the cache lacks them."""
        self.open_all([(subset, decoding)])
        return self.stores[subset, decoding]

    def open_all(self, needs: Sequence[tuple[Subset, Decoding]]) -> None:
        """Open several stores. An error lists the unreadable files of them all."""
        needs = [need for need in dict.fromkeys(needs) if need not in self.stores]
        failures: dict[str, str] = {}
        for subset, decoding in needs:
            rows = load_rows([e.source for e in subset.examples], decoding, self.home, failures)
            if not failures:
                turns = [example.turns for example in subset.examples]
                self.stores[subset, decoding] = Store(rows, turns, self.device, self.resident)
        if failures:
            raise unreadable(failures)
