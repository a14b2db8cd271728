"""Serving decoded clips to the device."""

import math
from collections import deque
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from .cache import Row, cache_home, load_rows
from .decode import unreadable
from .sources import Decoding
from .subset import Subset

# Clips may take this share of a GPU's free memory, after this many bytes for the model.
RESIDENT_SHARE, MODEL_BYTES = 0.6, 6 << 30
COPIES_IN_FLIGHT = 3


def to_device(array: np.ndarray, device: torch.device) -> Tensor:
    """Copy without waiting for the GPU, which a copy from unpinned memory would do."""
    tensor = torch.from_numpy(np.ascontiguousarray(array))
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)


class Store:
    """A subset's clips: on the GPU if they fit, else read from the cache through pinned memory."""

    def __init__(
        self, rows: Sequence[Row], turns: Sequence[int], device: torch.device, resident: bool
    ) -> None:
        self.rows, self.turns, self.device = rows, turns, device
        self.shape = rows[0].clip.shape
        self.resident: Tensor | None = None
        self.copies: deque[torch.cuda.Event] = deque()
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
        clips = clips.to(self.device, non_blocking=True)
        if pinned:
            # The host may run a few batches ahead. Unchecked, it would pin one for every step.
            self.copies.append(torch.cuda.current_stream().record_event())
            if len(self.copies) > COPIES_IN_FLIGHT:
                self.copies.popleft().synchronize()
        return clips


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
        self.device, self.resident, self.room = device, resident, 0.0
        if device.type == "cuda":
            self.room = RESIDENT_SHARE * (torch.cuda.mem_get_info(device)[0] - MODEL_BYTES)
        self.home = cache_home() if cache is True else Path(cache) if cache else None
        self.stores: dict[tuple[Subset, Decoding], Store] = {}

    def open(self, subset: Subset, decoding: Decoding) -> Store:
        """The clips of `subset`, decoded now if the cache lacks them."""
        self.open_all([(subset, decoding)])
        return self.stores[subset, decoding]

    def open_all(self, needs: Sequence[tuple[Subset, Decoding]]) -> None:
        """Open several stores, which get the GPU's room in turn. One error lists all bad files."""
        needs = [need for need in dict.fromkeys(needs) if need not in self.stores]
        failures: dict[str, str] = {}
        for subset, decoding in needs:
            rows = load_rows([e.source for e in subset.examples], decoding, self.home, failures)
            if not failures:
                turns = [example.turns for example in subset.examples]
                size = len(rows) * math.prod(decoding.shape)
                resident = size < self.room if self.resident is None else self.resident
                self.room -= size * resident
                self.stores[subset, decoding] = Store(rows, turns, self.device, resident)
        if failures:
            raise unreadable(failures)
