"""What training rehearses of earlier domains: stored examples, and Gaussians for the rest."""

import dataclasses

import numpy as np

from cidatf.data.domain import Labeled
from cidatf.learn.labeling.evidence import PseudoLabels, label_weights
from cidatf.learn.training.least_squares import Weighted
from cidatf.model.classifier import Classifier
from cidatf.model.replay import ReplayGaussians
from cidatf.recipes import LEAST_SQUARES, REHEARSAL

UNLABELED = -1


@dataclasses.dataclass(frozen=True)
class Stored:
    """Prepared images of earlier domains.

    Attributes:
        labels: Each one's class, or `UNLABELED`.
        domains: A number for each one's domain.
        unstored: How many more domains the model has learnt, of which it has only Gaussians.
    """

    images: np.ndarray
    labels: np.ndarray
    domains: np.ndarray
    unstored: int = 0

    def joined(self, other: "Stored") -> "Stored":
        return Stored(
            np.concatenate([self.images, other.images]),
            np.append(self.labels, other.labels),
            np.append(self.domains, other.domains + self.domains.max(initial=0) + 1),
            max(self.unstored, other.unstored),
        )


@dataclasses.dataclass(frozen=True)
class Past:
    """Each domain weighs alike, and so does each class within one.

    Attributes:
        examples: Stored ones, with their weights in shots. One class of one domain is a `cell`.
        gaussians: They stand for `unstored` domains, and for classes that have no example.
    """

    examples: Weighted
    cells: np.ndarray
    domains: int
    gaussians: ReplayGaussians
    unstored: int

    @classmethod
    def of(cls, stored: Stored | None, gaussians: ReplayGaussians, parent: Classifier) -> "Past":
        """The parent labels what no person has. So a model hands on no errors but its own."""
        if stored is None or not len(stored.labels):
            nothing = np.zeros(0, np.int32)
            return cls((parent.space.empty(), nothing, np.zeros(0)), nothing, 0, gaussians, 1)
        labels, weights = stored.labels.astype(np.int32), np.zeros(len(stored.labels))
        probabilities = parent.probabilities(stored.images)
        for domain in np.unique(stored.domains):
            given = np.flatnonzero((stored.domains == domain) & (stored.labels != UNLABELED))
            rest = np.flatnonzero((stored.domains == domain) & (stored.labels == UNLABELED))
            pseudo = PseudoLabels.of_scores(probabilities[rest])
            labels[rest] = pseudo.labels
            rows = np.append(given, rest[pseudo.most_confident(REHEARSAL.confident_share)])
            weights[rows] = label_weights(
                labels[rows], np.arange(len(given)), REHEARSAL.pseudo_worth
            )
        kept = weights > 0
        cells = (stored.domains * len(parent.class_names) + labels)[kept]
        examples = stored.images[kept], labels[kept], weights[kept]
        past = cls(examples, cells, len(np.unique(stored.domains)), gaussians, stored.unstored)
        return past.relabeled(labels[kept], gaussians)

    def relabeled(self, labels: np.ndarray, gaussians: ReplayGaussians) -> "Past":
        """With these labels for its examples, and with those Gaussians that it needs."""
        images, _, weights = self.examples
        needed = gaussians if self.unstored else gaussians.take(~np.isin(gaussians.labels, labels))
        return dataclasses.replace(self, examples=(images, labels, weights), gaussians=needed)

    @property
    def classes(self) -> np.ndarray:
        return np.union1d(self.examples[1], self.gaussians.labels)

    def sample(self, count: int, rng: np.random.Generator, shift: np.ndarray | None) -> Labeled:
        """`shift` gives each Gaussian a copy in the new domain."""
        images, labels, weights = self.examples
        gaussians, totals = self.gaussians.also_moved(shift), np.bincount(self.cells, weights)
        if not len(labels):
            return gaussians.sample(count, rng)
        odds = weights / np.maximum(totals, REHEARSAL.full_cell)[self.cells]
        imagined = max(self.unstored, 1) * len(np.unique(gaussians.labels))
        replayed = round(count * imagined / (imagined + odds.sum()))
        rows = rng.choice(len(labels), count - replayed, p=odds / odds.sum())
        parts = [(images[rows], labels[rows])]
        if replayed:
            parts.append(gaussians.sample(replayed, rng))
        order = rng.permutation(count)
        images, labels = (np.concatenate(column)[order] for column in zip(*parts, strict=True))
        return images, labels

    def points(self) -> list[Weighted]:
        """For a regression on features."""
        parts = [self.examples] if self.domains else []
        if len(self.gaussians):
            points, labels, weights = self.gaussians.points()
            parts.append((points, labels, LEAST_SQUARES.past_worth * weights))
        return parts
