"""Writing predictions as CSV or JSON lines, a row at a time."""

import csv
import json
from collections.abc import Callable
from typing import TextIO

from ..spreadsheet import as_text
from .classifier import Prediction


def row_writer(file: TextIO, jsonl: bool, reject: bool) -> Callable[[Prediction], None]:
    """A function that writes ``path,label,probability`` and, with `reject`, ``unknown``."""
    columns = ["path", "label", "probability", *["unknown"] * reject]
    table = csv.writer(file, lineterminator="\n")
    if not jsonl:
        table.writerow(columns)

    def write(answer: Prediction) -> None:
        path, probability = str(answer.path), round(answer.probability, 4)
        if jsonl:
            values = path, answer.label, probability, answer.unknown
            file.write(json.dumps(dict(zip(columns, values, strict=False))) + "\n")
            return
        cells = [as_text(path, "./"), as_text(answer.label), probability]
        table.writerow(cells + [str(answer.unknown).lower()] * reject)

    return write
