"""A run's folder: what is in it, and the rule that a new run never overwrites an old one."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from ..atomic import remove_abandoned
from ..config import Config, differences
from ..errors import InputError

CONFIG, CHECKPOINT, MODEL = "config.json", "checkpoint.pth", "model.safetensors"
RESULTS, CURVES, LOG, SPLIT = "results.json", "curves.png", "train.log", "split"


def _holds_run(folder: Path) -> bool:
    return (folder / MODEL).exists() or (folder / CHECKPOINT).exists()


def default_work_dir(name: str, resume: bool) -> Path:
    """The first free one of ``work_dirs/NAME``, ``NAME_2``, ...; to resume, the last one used."""
    folders = (Path("work_dirs", name if n == 1 else f"{name}_{n}") for n in count(1))
    previous = None
    while _holds_run(folder := next(folders)):
        previous = folder
    return previous if resume and previous and not (folder / CONFIG).exists() else folder


def check_work_dir(folder: Path, config: Config, resume: bool) -> None:
    """Refuse to start over an old run, or to resume what is absent or was configured otherwise."""
    if not resume:
        if _holds_run(folder):
            raise InputError(
                f"{folder} already holds a run. Add --resume to go on with it, or choose another "
                "--work-dir."
            )
        return
    # A run that was killed before its first step has only a config, and resumes from step 0.
    if not (folder / CONFIG).is_file() or (
        _holds_run(folder) and not (folder / CHECKPOINT).exists()
    ):
        raise InputError(
            f"There is nothing to resume in {folder}: that needs {CONFIG} and {CHECKPOINT}. "
            "Check --work-dir, or leave out --resume to start a new run."
        )
    try:
        changes = differences(json.loads((folder / CONFIG).read_bytes()), config)
    except (ValueError, AttributeError) as error:
        raise InputError(f"Cannot resume: {folder / CONFIG} is damaged ({error}).") from None
    if changes:
        raise InputError(
            f"Cannot resume {folder} with another config: {'; '.join(changes)}. Repeat the first "
            "command with --resume, or start a new run from these weights with "
            f"--cfg-options load_from={folder / MODEL}."
        )


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Keep other runs out of `folder`. The claim ends with this process, however that ends."""
    try:
        claim = FileLock(folder / ".lock").acquire(blocking=False)
    except Timeout:
        raise InputError(f"Another run is using {folder}. Choose another --work-dir.") from None
    with claim:
        remove_abandoned(folder)
        yield
