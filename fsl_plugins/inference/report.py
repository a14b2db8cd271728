"""One self-contained page of predictions, least sure first."""

import heapq
from collections import Counter
from functools import cache
from html import escape
from pathlib import Path

from ..atomic import write_text
from .classifier import FewShotClassifier, Prediction
from .pictures import data_uri, heat_map, thumbnail, with_heat

MOST_ROWS = 500

_PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>Predictions</title>
<style>
:root {{ color-scheme: light dark; font: 15px/1.4 system-ui, sans-serif }}
body {{ margin: 2rem }}
table {{ border-collapse: collapse }}
th, td {{ padding: .6rem 1rem .6rem 0; text-align: left; vertical-align: top }}
td {{ border-top: 1px solid #8884 }}
figure {{ display: inline-block; margin: 0 .5rem 0 0; vertical-align: top }}
figcaption {{ width: 0; min-width: max(100%, 6rem); font-size: 12px; overflow-wrap: anywhere }}
img {{ display: block; border-radius: 4px }}
small {{ opacity: .7 }}
mark {{ padding: 0 .4em; border-radius: 4px }}
</style>
<h1>Predictions</h1>
<p>{summary}</p>
{failures}
<table><tr><th>Query<th>Answer<th>Nearest examples
{rows}
</table></html>
"""


class Report:
    """Collects predictions, keeping only the `MOST_ROWS` least sure."""

    def __init__(self, classifier: FewShotClassifier, reject: bool) -> None:
        self.classifier, self.reject = classifier, reject
        self.heap: list[tuple[float, int, Prediction]] = []
        self.counts: Counter = Counter()
        self.example_picture = cache(self._picture)

    def add(self, answer: Prediction) -> None:
        """Count an answer, and keep it if it is among the least sure."""
        self.counts[answer.label] += 1
        doubt = (self.reject and answer.unknown) - answer.probability
        heapq.heappush(self.heap, (doubt, -self.counts.total(), answer))
        if len(self.heap) > MOST_ROWS:
            heapq.heappop(self.heap)

    def write(self, path: str | Path, failures: dict[str, str]) -> None:
        """Write the page. `failures` are the unreadable queries, as path -> reason."""
        total = self.counts.total()
        shown = f"The {MOST_ROWS} least sure of {total}" if total > MOST_ROWS else f"All {total}"
        tally = ", ".join(f"{label} ({count})" for label, count in self.counts.most_common(20))
        unread = "".join(f"<li>{escape(f'{name}: {why}')}" for name, why in failures.items())
        page = _PAGE.format(
            summary=escape(f"{shown} queries, least sure first. Most frequent answers: {tally}."),
            failures=f"<p>Not readable:</p><ul>{unread}</ul>" if unread else "",
            rows="\n".join(self._row(answer) for *_, answer in sorted(self.heap, reverse=True)),
        )
        write_text(path, page)

    def _row(self, answer: Prediction) -> str:
        classifier = self.classifier
        second = answer.probabilities.argsort()[-2]
        runner_up = f"then {classifier.classes_[second]}, {answer.probabilities[second]:.0%}"
        verdict = (
            f"<b>{escape(str(answer.label))}</b> {answer.probability:.0%}<br>"
            f"<meter value='{answer.probability:.3f}'></meter><br>"
            f"<small>{escape(runner_up)}</small>"
            + "<br><mark>unknown</mark>"
            * (self.reject and answer.unknown)
        )
        examples = "".join(
            _figure(self.example_picture(path := classifier.paths_[i]), classifier.labels_[i], path)
            for i in answer.nearest
        )
        query = _figure(self._picture(answer.path, heat=True), answer.path, answer.path)
        return f"<tr><td>{query}<td>{verdict}<td>{examples}"

    def _picture(self, path: str | None, heat: bool = False) -> str | None:
        try:
            picture = thumbnail(str(path))
        except (OSError, ValueError):
            return None  # a saved classifier's examples may have moved
        found = heat_map(self.classifier, path) if heat else None
        return data_uri(
            picture if found is None or len(found) > 1 else with_heat(picture, found[0])
        )


def _figure(source: str | None, caption: object, path: str | None) -> str:
    image = f'<img src="{source}" alt="">' if source else "<small>(no picture)</small>"
    title, caption = escape(path or ""), escape(str(caption))
    return f'<figure title="{title}">{image}<figcaption>{caption}</figcaption></figure>'
