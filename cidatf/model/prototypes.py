"""Gaussian prototypes of features: one for each class (P^c), and a global one (P)."""

import dataclasses
import functools
from collections.abc import Iterable
from typing import Any

import numpy as np
import tensorflow as tf

from cidatf.features.forward import apply
from cidatf.model.classifier import Classifier
from cidatf.recipes import PROTOTYPES

_BATCH = 256
# Every draw is tested against every class, so with many classes the negatives repeat.
_MOST_WORK = 3_000_000_000


def _distributions() -> Any:
    # Imported on use: it takes seconds, and prediction does not need it.
    import tensorflow_probability as tfp

    return tfp.distributions


def _stateless_seed(rng: np.random.Generator) -> tf.Tensor:
    return tf.constant(rng.integers(2**31, size=2), tf.int32)


def _shrink(covariances: np.ndarray) -> np.ndarray:
    """Makes (..., D, D) covariances invertible, however few samples they came from."""
    width = covariances.shape[-1]
    variance = np.trace(covariances, axis1=-2, axis2=-1)[..., None, None] / width
    share = PROTOTYPES.shrinkage
    shrunk = (1 - share) * covariances + (share * variance + 1e-4) * np.eye(width)
    return shrunk.astype(np.float32)


@dataclasses.dataclass(frozen=True)
class Prototypes:
    """Means (C, D) and covariances (C, D, D) of the classes, and those of all features.

    Where those covariances would take too much room, the classes share one: (1, D, D).
    """

    means: np.ndarray
    covariances: np.ndarray
    global_mean: np.ndarray
    global_covariance: np.ndarray

    @classmethod
    def estimate(
        cls, batches: Iterable[tuple[np.ndarray, np.ndarray]], num_classes: int, width: int
    ) -> "Prototypes":
        """Makes one pass over (features, labels) batches, keeping only their moments."""
        counts = np.zeros((num_classes, 1, 1))
        sums = np.zeros((num_classes, width))
        is_shared = num_classes * width**2 > PROTOTYPES.most_covariances
        products = np.zeros((1 if is_shared else num_classes, width, width))
        for features, labels in batches:
            for label in np.unique(labels):
                members = features[labels == label].astype(np.float64)
                counts[label] += len(members)
                sums[label] += members.sum(axis=0)
                products[0 if is_shared else label] += members.T @ members
        total = counts.sum()
        means = sums / np.maximum(counts[:, 0], 1)
        if is_shared:
            covariances = (products - means.T @ sums) / total
        else:
            scatters = products - counts * means[:, :, None] * means[:, None, :]
            # A class of one or two images borrows its spread from the others.
            borrowed, pooled = PROTOTYPES.pooled_samples, scatters.sum(axis=0) / total
            covariances = (scatters + borrowed * pooled) / (counts + borrowed)
        mean = sums.sum(axis=0) / total
        return cls(
            means.astype(np.float32),
            _shrink(covariances),
            mean.astype(np.float32),
            _shrink(products.sum(axis=0) / total - np.outer(mean, mean)),
        )

    @classmethod
    def of(cls, classifier: Classifier, images: np.ndarray, labels: np.ndarray) -> "Prototypes":
        parts = (slice(start, start + _BATCH) for start in range(0, len(images), _BATCH))
        batches = ((apply(classifier.encoder, images[rows]), labels[rows]) for rows in parts)
        return cls.estimate(batches, len(classifier.class_names), classifier.width)

    def regrouped(self, columns: np.ndarray) -> "Prototypes":
        """Classes that share a column become one Gaussian with the moments of their mixture."""
        means, covariances = [], []
        for members in (columns == column for column in range(columns.max() + 1)):
            means.append(self.means[members].mean(axis=0))
            if len(self.covariances) > 1:
                offsets = self.means[members] - means[-1]
                between = offsets.T @ offsets / len(offsets)
                covariances.append(self.covariances[members].mean(axis=0) + between)
        stacked = np.stack(covariances) if covariances else self.covariances
        return dataclasses.replace(self, means=np.stack(means), covariances=stacked)

    @functools.cached_property
    def classes(self) -> Any:
        return _distributions().MultivariateNormalFullCovariance(self.means, self.covariances)

    @functools.cached_property
    def overall(self) -> Any:
        return _distributions().MultivariateNormalFullCovariance(
            self.global_mean, self.global_covariance
        )

    def sample(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Draws `count` proxy-source features and their labels, evenly over the classes."""
        num_classes, width = self.means.shape
        features = self.classes.sample(-(-count // num_classes), seed=_stateless_seed(rng))
        features = features.numpy().reshape(-1, width)
        rows = rng.permutation(len(features))[:count]
        return features[rows], (rows % num_classes).astype(np.int32)

    def negatives(
        self, count: int, radius: float, rng: np.random.Generator
    ) -> tuple[np.ndarray, float]:
        """Algorithm 1: draws from the global prototype, and rejects what lies within a class.

        Returns `count` features and the share of draws accepted. If too few lie beyond
        `radius` of their likeliest class after a bounded search, the farthest make up the rest.
        """
        peaks = self.classes.log_prob(self.means).numpy()
        wanted, count = count, min(count, -(-_MOST_WORK // (self.means.size * self.means.shape[1])))
        drawn, squares = [], []
        for _ in range(PROTOTYPES.rejection_rounds):
            drawn.append(self.overall.sample(count, seed=_stateless_seed(rng)).numpy())
            densities = _log_densities(self.means, self.classes.scale_tril, drawn[-1]).numpy()
            squares.append(2 * (peaks[densities.argmax(axis=1)] - densities.max(axis=1)))
            accepted = np.concatenate(squares) > radius**2
            if accepted.sum() >= count:
                break
        order = np.argsort(-np.minimum(np.concatenate(squares), radius**2), kind="stable")
        return np.concatenate(drawn)[np.resize(order[:count], wanted)], float(accepted.mean())


def _log_densities(means: tf.Tensor, factors: tf.Tensor, features: tf.Tensor) -> tf.Tensor:
    """(N, C) log-densities of (N, D) features, from the (C, D, D) Cholesky factors.

    The distribution's own `log_prob` solves a system for each feature; this solves one a class.
    """
    offsets = tf.transpose(features)[None] - means[:, :, None]
    squares = tf.reduce_sum(tf.square(tf.linalg.triangular_solve(factors, offsets)), axis=1)
    log_volumes = tf.reduce_sum(tf.math.log(tf.linalg.diag_part(factors)), axis=1)
    return -tf.transpose(squares) / 2 - log_volumes - means.shape[1] * np.log(2 * np.pi) / 2


class PrototypeScores:
    """Class scores P^c(u) for a traced loss, which follow the prototypes from epoch to epoch."""

    def __init__(self, num_classes: int, width: int) -> None:
        self._means = tf.Variable(tf.zeros([num_classes, width]), trainable=False)
        self._factors = tf.Variable(tf.eye(width, batch_shape=[num_classes]), trainable=False)
        self._temperature = tf.Variable(1.0, trainable=False)

    def follow(self, prototypes: Prototypes, features: np.ndarray) -> None:
        """The (N, D) features set the temperature: a saturated softmax would have no gradient."""
        self._means.assign(prototypes.means)
        self._factors.assign(tf.broadcast_to(prototypes.classes.scale_tril, self._factors.shape))
        sample = features[:: -(-len(features) // _BATCH)]
        ranked = np.sort(_log_densities(self._means, self._factors, sample), axis=1)
        lead = float(np.median(ranked[:, -1] - ranked[:, -2]))
        self._temperature.assign(max(1.0, lead / PROTOTYPES.score_lead))

    def __call__(self, features: tf.Tensor) -> tf.Tensor:
        means, factors = self._means.read_value(), self._factors.read_value()
        return _log_densities(means, factors, features) / self._temperature.read_value()
