"""Compile the kernels for GPUs that need not be present, as their launches would."""

import re
import subprocess
from types import SimpleNamespace

import pytest
import torch

from fsl_plugins.kernels import triton_thin

triton = pytest.importorskip("triton")

SHARED_BYTES = 99 * 1024  # the least on any supported GPU
SPILLED_BYTES = 256


@pytest.fixture(params=[80, 90], ids="sm_{}".format)
def built(request, monkeypatch):
    """A list that gains a compiled kernel at each launch, in place of running it."""
    from triton.backends.compiler import GPUTarget

    from fsl_plugins.kernels import triton_kernels

    driver = SimpleNamespace(
        get_current_device=lambda: f"sm_{request.param}",
        get_current_stream=lambda device: 0,
        get_current_target=lambda: GPUTarget("cuda", request.param, 32),
    )
    kernels = []

    def build(name, grid, *args, **options):
        kernels.append(getattr(triton_kernels, name).warmup(*args, grid=grid, **options))

    monkeypatch.setattr(triton.runtime.driver, "_active", driver)
    monkeypatch.setattr(triton_thin, "_launch", build)
    return kernels


def spilled_bytes(kernel, folder):
    binary = folder / "kernel.cubin"
    binary.write_bytes(kernel.asm["cubin"])
    command = [triton.knobs.nvidia.cuobjdump.path, "-res-usage", binary]
    return int(re.search(r"STACK:(\d+)", subprocess.check_output(command, text=True))[1])


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32], ids=str)
@pytest.mark.parametrize(
    ("shape", "width"), [((22, 130, 130), 64), ((6, 9, 9), 16), ((1, 86, 86), 32)], ids=str
)
def test_kernels_compile_and_fit(built, tmp_path, dtype, shape, width):
    depth, span = (3, 2) if shape[0] > 1 else (1, 1)
    clips = torch.zeros(1, *shape, 4, dtype=dtype)
    filters = torch.zeros(width, depth, 3, 3, 4, requires_grad=True)
    triton_thin.patch_moments(clips, depth)
    triton_thin.conv_relu_pool(clips, filters, torch.zeros(width), (span, 2, 2)).sum().backward()

    assert len(built) == 3
    for kernel in built:
        assert "mma" in kernel.asm["ptx"], kernel.name
        assert kernel.metadata.shared <= SHARED_BYTES, kernel.name
        assert spilled_bytes(kernel, tmp_path) <= SPILLED_BYTES, kernel.name
