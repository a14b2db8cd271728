"""What the installation and the device can run."""

import importlib
import os
import shutil
import sysconfig
from functools import cache
from pathlib import Path

import torch


def triton_works() -> bool:
    """Whether Triton can be imported and can build its launcher, a small C extension."""
    compilers = [os.environ["CC"]] if "CC" in os.environ else ["gcc", "clang"]
    # Debian's own install scheme points at /usr/local, where there are no headers.
    headers = Path(sysconfig.get_path("include", "posix_prefix"), "Python.h")
    if not any(map(shutil.which, compilers)) or not headers.exists():
        return False
    try:
        importlib.import_module("triton")
    except ImportError:
        return False
    return True


def runs_triton(device: int) -> bool:
    """Whether that GPU can run the Triton kernels, which need Ampere's tensor cores or later."""
    return _runs_triton(device)


# What `torch.compiler.assume_constant_result` does, less the seconds it takes to import Dynamo:
# while compiling, the function is called instead of traced.
runs_triton._dynamo_marked_constant = True  # type: ignore[attr-defined]


@cache
def _runs_triton(device: int) -> bool:
    is_recent = torch.cuda.get_device_capability(device) >= (8, 0)
    return is_recent and not torch.version.hip and triton_works()
