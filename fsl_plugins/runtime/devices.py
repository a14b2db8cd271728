"""Choosing a device, and seeding it."""

import ctypes
import gc
import os
import platform
from functools import cache

import torch

from ..data.hashing import hashed
from ..errors import InputError


def pick_device(name: str | torch.device | None = None) -> torch.device:
    """The device `name`, or else this process's GPU, or else the CPU."""
    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
    except RuntimeError:
        device = None
    if device is None or device.type not in ("cpu", "cuda"):
        raise InputError(f"Unknown device {name!r}. Use cpu, cuda or cuda:N.")
    if device.type == "cpu":
        return device
    index = int(os.environ.get("LOCAL_RANK", 0)) if device.index is None else device.index
    if index >= torch.cuda.device_count():
        raise InputError(
            f"There is no cuda:{index}: torch sees {torch.cuda.device_count()} GPU(s). "
            "Pass --device cpu."
        )
    torch.cuda.set_device(index)
    return torch.device("cuda", index)


def release_gpu() -> None:
    """Free what earlier runs of this process hold: graphs, resident clips and compiled code."""
    if torch.cuda.is_initialized():
        torch.compiler.reset()
        gc.collect()
        torch.cuda.empty_cache()


def reseed(device: torch.device, *keys: int | str) -> None:
    """Make torch's next draws a function of `keys`. A CUDA graph reads the seed at each replay."""
    seed = int(hashed(*keys)[0])
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.manual_seed(seed)


@cache
def reuse_freed_memory() -> None:
    """Have glibc keep large freed blocks. It would unmap each map, and fault it in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max, mallopt = -1, -4, ctypes.CDLL(None).mallopt
        mallopt(mmap_max, 0)
        mallopt(trim_threshold, 2**31 - 1)
