"""A check without labels, of a new model or of a batch of images."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

import numpy as np

_NAMED_CLASSES = 3

Seen = TypeVar("Seen")


def heaviest(
    class_names: Sequence[str], labels: np.ndarray, weights: np.ndarray | None = None
) -> tuple[str, ...]:
    """The names of the few classes that weigh most among these labels."""
    totals = np.bincount(labels, weights, minlength=1)
    ranked = np.argsort(-totals, kind="stable")[:_NAMED_CLASSES]
    return tuple(class_names[label] for label in ranked if totals[label] > 0)


@dataclasses.dataclass(frozen=True)
class Finding:
    """A check's value, and the classes that lower it most."""

    value: float
    classes: tuple[str, ...] = ()


@dataclasses.dataclass(frozen=True)
class Unmeasured:
    """What a check lacked, and how to give it that."""

    reason: str


@dataclasses.dataclass(frozen=True)
class Check(Generic[Seen]):
    """A measurement, for which higher is better, and what a low value means.

    Attributes:
        measure: Returns None where the run gives no occasion for it.
        doubtful, failed: The values below which a run is that. Not every check can fail a run.
    """

    name: str
    title: str
    measure: Callable[[Seen], Finding | Unmeasured | None]
    doubtful: float
    failed: float | None
    meaning: str
    remedy: str

    def rank(self, finding: Finding) -> int:
        """0 for ok, 1 for doubtful and 2 for failed."""
        if self.failed is not None and finding.value < self.failed:
            return 2
        return int(finding.value < self.doubtful)
