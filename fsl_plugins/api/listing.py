"""``fsl list``."""

import inspect
from dataclasses import dataclass

from ..registry import REGISTRIES


@dataclass(frozen=True)
class Component:
    """A registered component, and the package that it comes from."""

    kind: str
    name: str
    summary: str
    package: str


def list_components() -> list[Component]:
    """Every component, those of installed plug-ins included."""
    return [
        Component(registry.name, name, _summary(part), part.__module__.partition(".")[0])
        for registry in REGISTRIES
        for name, part in sorted(registry.components().items())
    ]


def _summary(part: type) -> str:
    """The docstring's first paragraph. A base class's would describe something else."""
    return " ".join(inspect.cleandoc(part.__doc__ or "").partition("\n\n")[0].split())
