"""What training rehearses of earlier domains: stored examples, and Gaussians for the rest."""

import dataclasses

import numpy as np

from cidatf.data.domain import Labeled
from cidatf.learn.labeling.evidence import PseudoLabels, label_weights, trusted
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
        examples: Stored ones, with their weights in shots.
        is_given, places: For each: whether a person gave its label, and the number of its domain.
        gaussians: They stand for `unstored` domains, and for classes that have no example.
    """

    examples: Weighted
    is_given: np.ndarray
    places: np.ndarray
    gaussians: ReplayGaussians
    unstored: int

    @classmethod
    def of(cls, stored: Stored | None, gaussians: ReplayGaussians, parent: Classifier) -> "Past":
        """The parent labels what no person has. So a model hands on no errors but its own."""
        if stored is None or not len(stored.labels):
            nothing = np.zeros(0, np.int32)
            examples = parent.space.empty(), nothing, np.zeros(0)
            return cls(examples, nothing.astype(bool), nothing, gaussians, 1)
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
        examples = stored.images[kept], labels[kept], weights[kept]
        is_given = stored.labels[kept] != UNLABELED
        past = cls(examples, is_given, stored.domains[kept], gaussians, stored.unstored)
        return past.relabeled(labels[kept], gaussians)

    def relabeled(self, labels: np.ndarray, gaussians: ReplayGaussians) -> "Past":
        """With these labels for its examples, and with those Gaussians that it needs."""
        images, _, weights = self.examples
        needed = gaussians if self.unstored else gaussians.take(~np.isin(gaussians.labels, labels))
        return dataclasses.replace(self, examples=(images, labels, weights), gaussians=needed)

    @property
    def domains(self) -> int:
        return len(np.unique(self.places))

    @property
    def classes(self) -> np.ndarray:
        return np.union1d(self.examples[1], self.gaussians.labels)

    def sample(self, count: int, rng: np.random.Generator, shift: np.ndarray | None) -> Labeled:
        """`shift` gives each Gaussian a copy in the new domain."""
        images, labels, weights = self.examples
        gaussians = self.gaussians.also_moved(shift)
        if not len(labels):
            return gaussians.sample(count, rng)
        cells = self.places * (labels.max() + 1) + labels
        odds = weights / np.maximum(np.bincount(cells, weights), REHEARSAL.full_cell)[cells]
        imagined = max(self.unstored, 1) * len(np.unique(gaussians.labels))
        replayed = round(count * imagined / (imagined + odds.sum()))
        rows = rng.choice(len(labels), count - replayed, p=odds / odds.sum())
        parts = [(images[rows], labels[rows])]
        if replayed:
            parts.append(gaussians.sample(replayed, rng))
        order = rng.permutation(count)
        images, labels = (np.concatenate(column)[order] for column in zip(*parts, strict=True))
        return images, labels

    def points(self, trust: float) -> list[Weighted]:
        """For a regression on features. `trust` is that in pseudo-labels."""
        (images, labels, weights), parts = self.examples, []
        for rows in (self.places == place for place in np.unique(self.places)):
            is_given = self.is_given[rows]
            worth = trusted(trust, int(is_given.sum()), len(np.unique(labels[rows])))
            parts.append((images[rows], labels[rows], weights[rows] * np.where(is_given, 1, worth)))
        if len(self.gaussians):
            points, labels, weights = self.gaussians.points()
            parts.append((points, labels, LEAST_SQUARES.past_worth * weights))
        return parts
