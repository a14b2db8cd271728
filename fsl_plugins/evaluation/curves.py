"""The plot of a training run."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from ..atomic import replacing

History = Mapping[str, Sequence[Sequence[float]]]


def plot_curves(history: History, path: Path) -> None:
    """Draw the ``loss/`` and ``val/`` series of name -> [(step, value), ...] side by side."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 3.6), layout="constrained")
    panels = [("loss/", "training loss", "-"), ("val/", "validation accuracy, %", "o-")]
    for axes, (prefix, title, style) in zip(figure.subplots(1, 2), panels, strict=True):
        for name, points in history.items():
            if name.startswith(prefix):
                axes.plot(*zip(*points, strict=True), style, label=name.removeprefix(prefix))
        axes.set(title=title, xlabel="step")
        axes.grid(alpha=0.3)
        if axes.lines:
            axes.legend()
    with replacing(path) as partial:
        figure.savefig(partial, dpi=110)
