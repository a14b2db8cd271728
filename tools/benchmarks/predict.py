"""The whole of ``fsl predict``, from the command's start, beside a plain script."""

import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from typing import Any

from .files import phone_clips, photos
from .timing import Bench, Case, Timing


def run(ours: bool, video: bool, bench: Bench) -> Timing:
    if video:
        folders = phone_clips(bench.folder, 2, 2), phone_clips(bench.folder, 1, 50)
    else:
        folders = photos(bench.folder, 2, 5, 4000, 3000), photos(bench.folder, 1, 200, 4000, 3000)
    command: list[Any] = [Path(__file__).parents[1] / "plain/predict.py", *folders, bench.device]
    if ours:
        command = ["-m", "fsl_plugins", "predict", *folders, "--device", bench.device]
    start = time.perf_counter()
    subprocess.run([sys.executable, *command], check=True, capture_output=True)
    return Timing(time.perf_counter() - start)


CASES = [
    Case(f"`fsl predict`, {files}", (2, 2), partial(run, True, video), partial(run, False, video))
    for files, video in [("200 photos of 12 megapixels", False), ("50 clips of 1080p", True)]
]
