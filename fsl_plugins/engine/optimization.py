"""Building the optimizer and its schedulers through mmengine, with their settings checked."""

from collections.abc import Sequence
from typing import Any

from mmengine.optim import OptimWrapper, build_optim_wrapper
from mmengine.registry import OPTIMIZERS, PARAM_SCHEDULERS, Registry
from torch import nn

from ..config import Config
from ..errors import InputError, unknown
from ..registry import check_settings

# These update all weights in one kernel, and can read their rate from a tensor.
FUSED = ("Adam", "AdamW", "SGD")
_DEFAULT_OPTIMIZER = dict(type="Adam", lr=1e-3)
_PARAMWISE_KEYS = (
    *("custom_keys", "bias_lr_mult", "bias_decay_mult", "norm_decay_mult", "flat_decay_mult"),
    *("dwconv_decay_mult", "bypass_duplicate"),
)


def _checked(registry: Registry, kind: str, settings: Any) -> dict:
    if not isinstance(settings, dict):
        raise InputError(f"The {kind} is written dict(type=NAME, ...); found {settings!r}.")
    if (name := settings.get("type")) not in registry.module_dict:
        raise unknown(kind, name, registry.module_dict)
    check_settings(str(name), registry.module_dict[name], settings.keys() - {"type"})
    return dict(settings)


def build_optimizer(model: nn.Module, config: Config) -> OptimWrapper:
    """The optimizer of an ``optim_wrapper`` config. Clipping and accumulation are the step's."""
    if not any(weight.requires_grad for weight in model.parameters()):
        raise InputError("The model has nothing to train. Score it with `fsl test CONFIG`.")
    settings = _checked(OPTIMIZERS, "optimizer", _DEFAULT_OPTIMIZER | (config["optimizer"] or {}))
    if settings["type"] in FUSED:
        settings.setdefault("fused", True)
    for key in set(config["paramwise_cfg"] or ()) - set(_PARAMWISE_KEYS):
        raise unknown("paramwise_cfg key", key, _PARAMWISE_KEYS)
    try:
        return build_optim_wrapper(
            model, dict(optimizer=settings, paramwise_cfg=config["paramwise_cfg"])
        )
    except (TypeError, ValueError) as error:
        raise InputError(f"Cannot build the optimizer {config['optimizer']}: {error}") from error


def build_schedulers(wrapper: OptimWrapper, configs: Sequence[Config], steps: int) -> list:
    """Schedulers that count steps and, unless they say otherwise, end with the run."""
    schedulers = []
    for config in configs:
        settings = dict(by_epoch=False, end=steps) | _checked(PARAM_SCHEDULERS, "scheduler", config)
        if settings["by_epoch"]:
            raise InputError(f"{config}: runs have steps, not epochs. Remove by_epoch.")
        if settings.get("begin", 0) >= steps:
            continue  # a very short run ends before this one begins
        try:
            schedulers.append(PARAM_SCHEDULERS.build(settings | dict(optimizer=wrapper)))
        except (TypeError, ValueError, AssertionError) as error:
            raise InputError(f"Cannot build the scheduler {config}: {error}") from error
    return schedulers


def can_replay(wrapper: OptimWrapper, schedulers: Sequence[Any]) -> bool:
    """Whether a CUDA graph can follow them: it sees changes of the rate, and of nothing else."""
    fused = all(group.get("fused") for group in wrapper.optimizer.param_groups)
    return fused and all(scheduler.param_name == "lr" for scheduler in schedulers)
