"""What every pseudo-labeller is given, and what it returns."""

import dataclasses
import functools

import numpy as np

from cidatf.learn.labeling.graph import Graph, neighbour_count
from cidatf.recipes import FEW_PSEUDO_LABELS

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
        class_axes: (known classes, axes, D), their main directions there, one deviation long.
        typical_logits: (known classes, known classes), the parent's for a typical image of each.
        rejects: (R, D) features of images that belong to no class.
        new_probabilities: (N, new classes), by a network that has seen the shots.
        novelty: How far the domain lies from all earlier ones, in units of its own variance.
        texts: (classes, D), the names or descriptions as unit vectors among the features.
        described: The classes whose one shot was imagined from their text.
        familiar: (N,) the parent's class of each image that it finds familiar, and else -1.
    """

    features: np.ndarray
    num_classes: int
    shot_rows: np.ndarray = dataclasses.field(default_factory=_no_rows)
    shot_labels: np.ndarray = dataclasses.field(default_factory=_no_rows)
    probabilities: np.ndarray | None = None
    class_means: np.ndarray | None = None
    class_axes: np.ndarray | None = None
    typical_logits: np.ndarray | None = None
    rejects: np.ndarray | None = None
    new_probabilities: np.ndarray | None = None
    novelty: float = 1.0
    texts: np.ndarray | None = None
    described: np.ndarray = dataclasses.field(default_factory=_no_rows)
    familiar: np.ndarray | None = None

    @property
    def earlier_points(self) -> np.ndarray:
        """(known classes, points, D). Two on each axis have a Gaussian's mean and covariance."""
        assert self.class_means is not None and self.class_axes is not None
        axes = self.class_axes
        return np.concatenate([axes, -axes], 1) * axes.shape[1] ** 0.5 + self.class_means[:, None]

    @property
    def given(self) -> np.ndarray:
        """(shots, classes), their labels as one-hot rows."""
        return np.eye(self.num_classes, dtype=np.float32)[self.shot_labels]

    def density(self, dense_a_class: int) -> float:
        """Up to 1. With a few images a class, neighbours are often of other classes."""
        return min(1.0, len(self.features) / (dense_a_class * self.num_classes))

    def take(self, rows: np.ndarray) -> "Evidence":
        """Of these rows, which are in order and hold the shots."""
        names = ("features", "probabilities", "new_probabilities", "familiar")
        parts = {n: v[rows] for n in names if (v := getattr(self, n)) is not None}
        return dataclasses.replace(self, shot_rows=np.searchsorted(rows, self.shot_rows), **parts)

    def judged_by(self, probabilities: np.ndarray) -> "Evidence":
        """With the (N, classes) probabilities of one network that knows the new classes too."""
        assert self.probabilities is not None
        known, new = np.split(probabilities, [self.probabilities.shape[1]], axis=1)
        known = known / (known.sum(axis=1, keepdims=True) + 1e-30)
        return dataclasses.replace(
            self, probabilities=known, new_probabilities=new if new.size else None, familiar=None
        )

    @functools.cached_property
    def graph(self) -> Graph:
        """Of features that are unit vectors."""
        return Graph(self.features, neighbour_count(len(self.features), self.num_classes))


@dataclasses.dataclass(frozen=True)
class PseudoLabels:
    """A class or `ABSTAINS` for each image, and a confidence that ranks them.

    Attributes:
        is_tentative: Whether they rest on networks alone, and so gain from being made again.
        shift: (D,) how far the whole domain seems to have moved in a backbone's features.
        trust: Up to 1. Scales their weight in training, against that of given labels.
        doubt: The share of them that may be wrong, however well neighbours agree.
    """

    labels: np.ndarray
    confidence: np.ndarray
    is_tentative: bool = False
    shift: np.ndarray | None = None
    trust: float = 1.0
    doubt: float = 0.0

    @classmethod
    def of_scores(cls, scores: np.ndarray, is_tentative: bool = False) -> "PseudoLabels":
        """It abstains on a row of zeros."""
        labels = np.where(scores.any(axis=1), scores.argmax(axis=1), ABSTAINS)
        return cls(labels.astype(np.int32), scores.max(axis=1), is_tentative)

    def most_confident(self, share: float) -> np.ndarray:
        """The rows of each class's most confident `share`, and at least one (Algorithm 3)."""
        order = np.argsort(-self.confidence, kind="stable")
        classes = np.setdiff1d(self.labels, [ABSTAINS])
        members = (order[self.labels[order] == label] for label in classes)
        return np.concatenate([order[:0], *(r[: max(1, round(share * len(r)))] for r in members)])


def trusted(trust: float, shots: int, num_classes: int) -> float:
    """Where classes overlap, a few labels of each say more than any number of pseudo-labels."""
    return trust ** (1 + shots / num_classes)


def label_weights(labels: np.ndarray, shot_rows: np.ndarray, worth: float) -> np.ndarray:
    """A shot weighs 1. The pseudo-labels of a class together weigh `worth`, or less if few."""
    sizes = np.bincount(np.delete(labels, shot_rows), minlength=labels.max() + 1)
    weights = worth / (sizes + FEW_PSEUDO_LABELS)[labels]
    weights[shot_rows] = 1
    return np.minimum(weights, 1)
