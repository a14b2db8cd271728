"""The fast path: what suits a device and a model, applied in one place."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .. import kernels
from ..models import Learner
from ..models.layers import ConvBlock, ConvNet
from ..registry import REGISTRIES
from .devices import reuse_freed_memory

# Compiling takes about half a minute, which a shorter run would not win back.
COMPILE_FROM_STEPS = 2000


@dataclass(frozen=True)
class Speed:
    """Which accelerations are on. None of them changes a weight's name or shape.

    Attributes:
        bf16: Backbones and convolutional sub-nets run in bfloat16.
        kernels: Convolution blocks are fused.
        compile: The objective goes through `torch.compile`.
        graph: The whole training step is replayed as one CUDA graph.
    """

    bf16: bool = False
    kernels: bool = False
    compile: bool = False
    graph: bool = False

    @classmethod
    def choose(
        cls,
        device: torch.device,
        learner: Learner,
        settings: Mapping[str, bool | None] | None = None,
        steps: int = 0,
        others: Iterable[nn.Module] = (),
    ) -> "Speed":
        """The fastest choice for a run of `steps` steps, where `settings` does not decide.

        `others` are any further modules that run inside the step.
        """
        cuda = device.type == "cuda"
        parts = [part for module in (learner, *others) for part in module.modules()]
        if not learner.train_stream.episodic:  # then the head takes no part in training
            parts.remove(learner.head)
        traceable = cuda and steps > 0 and all(map(_capturable, [*parts, learner.task]))
        chosen = cls(
            bf16=has_bf16(device),
            kernels=True,
            compile=traceable and steps >= COMPILE_FROM_STEPS and kernels.triton_works(),
            graph=traceable,
        )
        given = {k: v for k, v in (settings or {}).items() if k in vars(chosen) and v is not None}
        chosen = replace(chosen, **given)
        # Neither a custom kernel's backward nor a compiled one can be differentiated.
        if learner.functional:
            chosen = replace(chosen, kernels=False, compile=False)
        return replace(chosen, graph=chosen.graph and cuda)

    def __str__(self) -> str:
        return ", ".join(name for name, on in vars(self).items() if on) or "plain"


def accelerate(learner: Learner, device: torch.device, speed: Speed | None = None) -> Learner:
    """Move `learner` to `device`, with channels-last weights, and set its layers' switches."""
    speed = speed or Speed.choose(device, learner)
    if device.type == "cuda":
        torch.backends.cudnn.benchmark = True
    else:
        reuse_freed_memory()
    for part in learner.to(device).modules():
        if isinstance(part, ConvNet):
            part.bf16 = speed.bf16
        elif isinstance(part, ConvBlock):
            part.fused = speed.kernels
        elif isinstance(part, nn.Conv2d | nn.Conv3d):
            layout = torch.channels_last if part.weight.ndim == 4 else torch.channels_last_3d
            part.weight.data = part.weight.data.to(memory_format=layout)
            if isinstance(part, nn.Conv3d) and speed.bf16 and device.type == "cpu":
                part._conv_forward = partial(_convolve_short_clips, part)  # type: ignore[method-assign]
    return learner


def _convolve_short_clips(
    conv: nn.Conv3d, x: Tensor, weight: Tensor, bias: Tensor | None
) -> Tensor:
    """A 3-D convolution that pads time itself when the clip is shorter than the kernel.

    There, oneDNN's bfloat16 weight gradient reads and writes out of bounds, without an error.
    """
    if (
        x.shape[2] >= weight.shape[2]
        or isinstance(conv.padding, str)
        or conv.padding_mode != "zeros"
    ):
        return nn.Conv3d._conv_forward(conv, x, weight, bias)
    time, *space = conv.padding
    x = F.pad(x, (0, 0, 0, 0, time, time))
    return F.conv3d(x, weight, bias, conv.stride, (0, *space), conv.dilation, conv.groups)


def has_bf16(device: torch.device) -> bool:
    """Whether bfloat16 is in hardware. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.backends.cpu.get_cpu_capability() == "AVX512" and (
        torch.cpu._is_avx512_bf16_supported()
    )


def _capturable(part: object) -> bool:
    """Ours may be compiled and captured unless it says no; a third party's, if it says yes."""
    kind = type(part)
    if kind.__module__.startswith("fsl_plugins."):
        return getattr(part, "capturable", True)
    registered = any(kind in registry.module_dict.values() for registry in REGISTRIES)
    return not registered or vars(kind).get("capturable", False)
