"""Keeping users' text from becoming a formula in a spreadsheet."""

import re

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")


def as_text(cell: object, guard: str = "'") -> str:
    """`cell`, behind `guard` if a spreadsheet would run it. For a path, ``./`` keeps it usable."""
    text = str(cell)
    return guard + text if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text
