"""What is wrong with a support set."""

from collections import Counter
from dataclasses import dataclass, field

import torch

from .classifier import FewShotClassifier

NEAR_COPY = 0.995  # cosine
SUSPECT = 0.75  # the held-out probability of another class


@dataclass
class Diagnosis:
    """What `check` found. Examples are named by their paths.

    Attributes:
        counts: Class -> its number of usable examples.
        accuracy, method: The percentage right when held out, and how; None with one a class.
        confusable: (class, class, examples of either that were taken for the other).
        mislabelled: (example, its label, the likelier label, that one's probability).
        duplicates: Groups of files with the same bytes, then pairs that look the same.
        unreadable: Example -> the reason.
        training: What would stop ``fsl train`` on the folder, at 5 ways, 5 shots and 5 queries.
    """

    counts: dict[str, int] = field(default_factory=dict)
    accuracy: float | None = None
    method: str | None = None
    confusable: list[tuple[str, str, int]] = field(default_factory=list)
    mislabelled: list[tuple[str, str, str, float]] = field(default_factory=list)
    duplicates: list[list[str]] = field(default_factory=list)
    unreadable: dict[str, str] = field(default_factory=dict)
    training: list[str] = field(default_factory=list)

    def examine(self, classifier: FewShotClassifier) -> None:
        """Add what the examples' features show."""
        paths, classes = classifier.paths_, classifier.classes_.tolist()
        directions = classifier.support_.directions
        for start in range(0, len(paths), 1024):
            close = (directions[start : start + 1024] @ directions.T > NEAR_COPY).triu(start + 1)
            self.duplicates += [[paths[start + a], paths[b]] for a, b in close.nonzero().tolist()]
        if (held_out := classifier.held_out_) is None:
            return
        self.accuracy, self.method = held_out.accuracy, held_out.method
        odds, guesses = torch.softmax(held_out.logits * classifier.calibration_.scale, 1).max(1)
        mix_ups: Counter = Counter()
        columns = held_out.rows, held_out.labels, guesses, odds
        for row, label, guess, sure in zip(*(column.tolist() for column in columns), strict=True):
            if guess != label:
                mix_ups[classes[min(label, guess)], classes[max(label, guess)]] += 1
                if sure >= SUSPECT:
                    self.mislabelled.append((paths[row], classes[label], classes[guess], sure))
        self.mislabelled.sort(key=lambda suspect: -suspect[3])
        self.confusable = [(a, b, count) for (a, b), count in mix_ups.most_common() if count > 1]

    def __str__(self) -> str:
        sizes = self.counts.values()
        lines = [
            f"{sum(sizes)} examples of {len(sizes)} classes, "
            f"{min(sizes, default=0)} to {max(sizes, default=0)} a class.",
            f"Accuracy, {self.method}: {self.accuracy:.1f} %"
            if self.method
            else "Accuracy: not known; that needs two classes, and two examples of one of them.",
        ]
        sections = {
            "Confusable classes": [f"{a} and {b}: {n} mix-ups" for a, b, n in self.confusable],
            "Likely mislabelled": [
                f"{path}: is in {label}, looks like {guess} ({sure:.0%})"
                for path, label, guess, sure in self.mislabelled
            ],
            "Duplicates": [" = ".join(group) for group in self.duplicates],
            "Unreadable": [f"{path}: {why}" for path, why in self.unreadable.items()],
            "What would stop training": self.training,
        }
        for title, items in sections.items():
            lines += [f"{title}:{'' if items else ' none'}", *(f"  {item}" for item in items)]
        return "\n".join(lines)
