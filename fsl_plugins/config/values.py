"""Reading the VALUE of ``--cfg-options KEY=VALUE``."""

import ast
from typing import Any

_WORDS = {"true": True, "false": False, "none": None}


def parse_value(text: str) -> Any:
    """A Python literal, with ``dict(...)`` and bare words allowed. Anything else stays text.

    >>> parse_value("1e-3"), parse_value("007"), parse_value("none"), parse_value("a,2")
    (0.001, '007', None, ['a', 2])
    """
    try:
        return _evaluate(ast.parse(text, mode="eval").body)
    except (SyntaxError, ValueError):
        return text


def _evaluate(node: ast.expr) -> Any:
    match node:
        case ast.Name(id=word):
            return _WORDS.get(word.lower(), word)
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return [_evaluate(item) for item in items]
        case ast.Call(func=ast.Name(id="dict"), args=[], keywords=keywords):
            return {keyword.arg: _evaluate(keyword.value) for keyword in keywords}
    return ast.literal_eval(node)
