"""Checkpoint files: tensors and plain values only, so that they load without running code."""

import io
from pathlib import Path
from typing import Any

import torch

from ..atomic import replacing
from ..errors import InputError

FORMAT = 1
_FIELDS = dict(meta=dict, state_dict=dict, optimizer=dict, param_schedulers=list)


def write_checkpoint(path: Path, checkpoint: dict[str, Any]) -> None:
    """Replace the checkpoint. The old one stays until the new one is whole."""
    # torch's own file writer would report a full disk as an internal error.
    buffer = io.BytesIO()
    torch.save(checkpoint | dict(format=FORMAT), buffer)
    with replacing(path) as partial:
        partial.write_bytes(buffer.getbuffer())


def read_checkpoint(path: Path) -> dict[str, Any]:
    """Read a checkpoint onto the CPU, with torch's restricted unpickler."""
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
        version = int(checkpoint["format"])
    except Exception as error:  # the unpickler raises whatever the bytes lead it to
        raise InputError(
            f"{path} is damaged, or is not a checkpoint of fsl-plugins ({type(error).__name__}). "
            "Start a new run in another --work-dir."
        ) from None
    if version > FORMAT:
        raise InputError(f"{path} has format {version}. Upgrade fsl-plugins to resume it.")
    if not all(isinstance(checkpoint.get(name), kind) for name, kind in _FIELDS.items()):
        raise InputError(f"{path} is incomplete. Start a new run in another --work-dir.")
    return checkpoint
