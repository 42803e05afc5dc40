"""What every pseudo-labeller is given, and what it returns."""

import dataclasses
import functools

import numpy as np

from cidatf.labeling.graph import Graph, neighbour_count

ABSTAINS = -1


def _no_rows() -> np.ndarray:
    return np.zeros(0, int)


@dataclasses.dataclass(frozen=True)
class Evidence:
    """What is known about N images before they are labelled. New classes follow the known ones.

    Attributes:
        features: (N, D).
        num_classes: Known and new classes together.
        shot_rows: The rows that have labels, which are `shot_labels`.
        probabilities: (N, known classes), by the parent model.
        class_means: (known classes, D), in earlier domains.
        new_probabilities: (N, new classes), by a network that has seen the shots.
    """

    features: np.ndarray
    num_classes: int
    shot_rows: np.ndarray = dataclasses.field(default_factory=_no_rows)
    shot_labels: np.ndarray = dataclasses.field(default_factory=_no_rows)
    probabilities: np.ndarray | None = None
    class_means: np.ndarray | None = None
    new_probabilities: np.ndarray | None = None

    @functools.cached_property
    def graph(self) -> Graph:
        """Of features that are unit vectors."""
        return Graph(self.features, neighbour_count(len(self.features), self.num_classes))


@dataclasses.dataclass(frozen=True)
class PseudoLabels:
    """A class or `ABSTAINS` for each image, and a confidence that ranks them."""

    labels: np.ndarray
    confidence: np.ndarray

    @classmethod
    def of_scores(cls, scores: np.ndarray) -> "PseudoLabels":
        return cls(scores.argmax(axis=1).astype(np.int32), scores.max(axis=1))

    def most_confident(self, share: float) -> np.ndarray:
        """The rows of each class's most confident `share`, and at least one (Algorithm 3)."""
        order = np.argsort(-self.confidence, kind="stable")
        classes = np.setdiff1d(self.labels, [ABSTAINS])
        members = (order[self.labels[order] == label] for label in classes)
        return np.concatenate([order[:0], *(r[: max(1, round(share * len(r)))] for r in members)])
