"""Model files: safetensors with a JSON header. Loading one never runs code from it."""

import json
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from ..atomic import replacing
from ..config import Config
from ..config.schema import checked
from ..errors import InputError, listed
from ..models.weights import load_weights
from ..registry import MODEL_REGISTRIES
from .model import Model, build_model, components, sections

FORMAT = 1
HEADER_KEY = "fsl_plugins"
# Keys that would make building a model import, download or open something.
WEIGHT_SOURCES = ("pretrained", "weights")
_UNSAFE_KEYS = frozenset(["_scope_", "custom_imports", "init_cfg", *WEIGHT_SOURCES])


def save_model(
    model: Model,
    path: str | Path,
    half: bool = False,
    extra_header: Mapping[str, Any] | None = None,
    extra_tensors: Mapping[str, Tensor] | None = None,
) -> None:
    """Write `model` atomically. `half` stores matrices and kernels as float16."""
    config = without_sources(model.config)
    known = _registered()
    homes = {part["type"]: known[part["type"]].__module__ for part in components(config)}
    header = dict(
        format=FORMAT,
        model=config,
        preprocess=asdict(model.preprocess),
        plugins={name: home for name, home in homes.items() if not home.startswith("fsl_plugins.")},
        record=model.record,
        **(extra_header or {}),
    )
    tensors = {
        f"model.{name}": value.half() if half and value.ndim > 1 else value
        for name, value in model.learner.state_dict().items()
    } | dict(extra_tensors or {})
    plain = torch.contiguous_format
    tensors = {
        name: value.to("cpu", copy=True, memory_format=plain) for name, value in tensors.items()
    }
    with replacing(path) as partial:
        partial.write_bytes(save(tensors, {HEADER_KEY: json.dumps(header)}))


def read_model_file(path: str | Path) -> tuple[Model, dict[str, Any], dict[str, Tensor]]:
    """The model in a file, the file's header, and any tensors that are not the model's."""
    if not Path(path).is_file():
        raise InputError(f"There is no model file {path}. Training writes WORK/model.safetensors.")
    try:
        with safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {})[HEADER_KEY])
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, KeyError, ValueError, RecursionError) as error:
        raise InputError(
            f"{path} is not a model file of fsl-plugins, or is cut short ({error!r}). "
            "Training writes one as WORK/model.safetensors."
        ) from None
    try:
        model = model_from_header(header)
        names = [name for name in tensors if name.startswith("model.")]
        load_weights(model.learner, {name[len("model.") :]: tensors.pop(name) for name in names})
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    model.learner.eval()
    return model, header, tensors


def load_model(path: str | Path) -> Model:
    """Read a model file. The model is on the CPU, in evaluation mode."""
    return read_model_file(path)[0]


def model_from_header(header: Any) -> Model:
    """Check a header, which is data from outside, and build its model with untrained weights."""
    fields = dict(format=int, model=dict, preprocess=dict, plugins=dict, record=dict)
    for name, kind in fields.items():
        if not isinstance(header, dict) or not isinstance(header.get(name), kind):
            raise InputError(f"its header has no valid {name!r}.")
        if header["format"] > FORMAT:
            raise InputError(f"it has format {header['format']}. Upgrade fsl-plugins to read it.")
    for name in ("classes_seen", "classes_validated", "pretraining"):
        texts = header["record"].get(name, [])
        if not (isinstance(texts, list) and all(isinstance(text, str) for text in texts)):
            raise InputError(f"its header has no valid {name!r}.")
    known = _registered()
    for section in sections(header["model"]):
        if unsafe := sorted(_UNSAFE_KEYS & section.keys()):
            raise InputError(f"a model file may not contain {listed(unsafe)}.")
        if "type" in section and (name := str(section["type"])) not in known:
            module = header["plugins"].get(name, "MODULE")
            raise InputError(
                f"it needs the component {name!r}, which is not registered. Install its plug-in "
                f"or, if you trust it, pass --import {module}."
            )
    preprocess = checked(dict(preprocess=header["preprocess"]))["preprocess"]
    model = build_model(header["model"], preprocess)
    model.record = header["record"]
    return model


def without_sources(config: Config) -> Config:
    """A copy of `config` that builds the same network without getting anyone's weights."""
    config = deepcopy(config)
    for section in sections(config):
        for key in _UNSAFE_KEYS & section.keys():
            del section[key]
    return config


def pretraining(config: Config) -> list[str]:
    """A statement of each component of `config` that starts from others' weights."""
    return [
        f"{part.get('name', part['type'])} ({Path(str(part.get('weights') or 'pretrained')).name})"
        for part in components(config)
        if any(part.get(key) for key in WEIGHT_SOURCES)
    ]


def _registered() -> dict[str, type]:
    return {name: part for kind in MODEL_REGISTRIES for name, part in kind.components().items()}
