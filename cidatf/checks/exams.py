"""What a domain's exam says of a model's accuracy, and which exam needs labels most."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from cidatf.checks.estimates import Estimate, Sample


@dataclasses.dataclass(frozen=True)
class Exam:
    """One model on one domain's exam.

    Attributes:
        is_right: For each labeled image.
        is_picked: Whether its label was asked for because it is hard, as on a comparison sheet.
        unlabeled: How many more images it has.
    """

    is_right: np.ndarray
    is_picked: np.ndarray
    unlabeled: int

    @property
    def at_random(self) -> np.ndarray:
        return self.is_right[~self.is_picked]

    @property
    def accuracy(self) -> Estimate | None:
        """A picked image stands for itself, and the random ones stand for all the others too."""
        count = len(self.at_random)
        if not count and (self.unlabeled or not len(self.is_right)):
            return None
        weights = np.where(self.is_picked, 1, 1 + self.unlabeled / max(count, 1))
        sample = Sample(self.is_picked.astype(int), weights, np.ones(len(weights)))
        return sample.share(self.is_right)


def shared_out(budget: int, exams: Sequence[Exam]) -> np.ndarray:
    """Labels for each exam. Each in turn goes where the accuracy has the largest variance."""
    right, known, free = np.transpose(
        [(exam.at_random.sum(), len(exam.at_random), exam.unlabeled) for exam in exams]
    )
    rates, counts = (right + 1) / (known + 2), np.zeros(len(exams), int)
    for _ in range(min(budget, free.sum())):
        counts[np.argmax(rates * (1 - rates) / (known + counts + 3) * (counts < free))] += 1
    return counts
