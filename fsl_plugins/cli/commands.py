"""Each command: one call of the Python API, and printing what it returns."""

from typing import Any

import fsl_plugins

from ..console import first_rank


def _parsed(assignments: list[tuple[str, str]]) -> dict[str, Any]:
    from ..config import parse_value

    return {key: parse_value(value) for key, value in assignments}


def _task(row: dict[str, Any]) -> str:
    return f"{row['way']}-way {row['shot']}-shot" if row["shot"] else f"{row['way']} classes"


def _figure(row: dict[str, Any]) -> str:
    return f"{row['accuracy']:.2f} +- {row['ci95']:.2f} %"


def _print_scores(results: dict[str, Any]) -> None:
    for row in results["results"] if first_rank() else ():
        unit = "episodes" if row["shot"] else "files"
        notes = f"{row['episodes']} {results['protocol']['on']} {unit}"
        print(f"{_task(row)}: {_figure(row)} ({notes}{', transductive' * row['transductive']})")


def train(cfg_options: list, **arguments: Any) -> None:
    _print_scores(fsl_plugins.train(cfg_options=_parsed(cfg_options), **arguments))


def test(cfg_options: list, **arguments: Any) -> None:
    _print_scores(fsl_plugins.test(cfg_options=_parsed(cfg_options), **arguments))


def demo(**arguments: Any) -> None:
    results = fsl_plugins.demo(**arguments)
    print(f"\n{'Unseen classes':<16}{'untrained':>20}{'ARN SSA-rotation':>20}")
    for before, after in zip(results["untrained"], results["results"], strict=True):
        print(f"{_task(after):<16}{_figure(before):>20}{_figure(after):>20}")
    print(f"\nThe videos, the model and its curves are in {results['work_dir']}.")
