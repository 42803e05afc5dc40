"""What to do with an image: pass it, reject it, or have a person review it."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cidatf.results import PASS, REJECT, REVIEW


@dataclasses.dataclass(frozen=True)
class Promise:
    """What a user asks of a model's decisions. It outlives the thresholds that keep it.

    Attributes:
        good: The class that passes. Without one, a decision is a class, or "review".
        recall: The share of the other classes' images that must be rejected or reviewed.
        precision: The share of the rejects, or of the classes given, that must be right.
    """

    good: str | None = None
    recall: float | None = None
    precision: float | None = None

    @property
    def is_whole(self) -> bool:
        """It is not once its good class has been retired."""
        return bool(self.good or (self.precision and not self.recall))

    def suspicion(self, class_names: Sequence[str], probabilities: Any, unknown: Any) -> Any:
        """(N,) within 0..1: that an image is not good or, with no good class, is misread."""
        from keras import ops

        if len(class_names) == 1:
            return unknown
        if self.good is None:
            return 1 - ops.max(probabilities, axis=1)
        # As a sum it stays precise near 0, where a high recall puts the threshold.
        others = np.array([name != self.good for name in class_names], np.float32)
        return ops.sum(ops.multiply(probabilities, others), axis=1)

    def decisions(self, class_names: Sequence[str]) -> tuple[str, ...]:
        return (*class_names, REVIEW) if self.good is None else (PASS, REJECT, REVIEW)


@dataclasses.dataclass(frozen=True)
class OperatingPoint:
    """Thresholds of the suspicion, for one model alone. Between them, a person decides."""

    promise: Promise
    pass_below: float
    reject_from: float

    @classmethod
    def of(cls, stored: Mapping[str, Any]) -> "OperatingPoint":
        promise = Promise(stored["good"], stored["recall"], stored["precision"])
        return cls(promise, float(stored["pass_below"]), float(stored["reject_from"]))

    def to_dict(self) -> dict[str, Any]:
        thresholds = {"pass_below": self.pass_below, "reject_from": self.reject_from}
        return dataclasses.asdict(self.promise) | thresholds

    def decide(
        self, class_names: Sequence[str], probabilities: Any, unknown: Any, threshold: float
    ) -> Any:
        """(N,) positions among the promise's `decisions`. The arguments may be symbolic."""
        from keras import ops

        names = self.promise.decisions(class_names)
        suspicion = self.promise.suspicion(class_names, probabilities, unknown)
        is_sure = ops.logical_and(suspicion < self.pass_below, unknown <= threshold)
        if self.promise.good is None:
            chosen = ops.where(is_sure, ops.argmax(probabilities, axis=1), len(class_names))
        else:
            stopped = ops.where(suspicion < self.reject_from, *map(names.index, (REVIEW, REJECT)))
            chosen = ops.where(is_sure, names.index(PASS), stopped)
        return ops.cast(chosen, "int32")
