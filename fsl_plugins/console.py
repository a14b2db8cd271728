"""Progress and notes, on standard error, so that standard output holds only results."""

import os
import sys

from tqdm import tqdm


def first_rank() -> bool:
    """Whether this process speaks: under ``torchrun``, only one does."""
    return os.environ.get("RANK", "0") == "0"


def progress(label: str, total: int, unit: str, done: int = 0) -> tqdm:
    """A bar with time left. Quick jobs show none, and a log file gets few updates."""
    terminal = sys.stderr.isatty()
    return tqdm(
        desc=label,
        total=total,
        initial=done,
        unit=unit,
        delay=0.5 if terminal else 2,
        mininterval=0.2 if terminal else 10,
        maxinterval=60,
        dynamic_ncols=True,
        leave=not terminal,
        disable=not first_rank(),
    )


def say(message: str) -> None:
    """Print a line without tearing a bar."""
    if first_rank():
        tqdm.write(message, file=sys.stderr)
