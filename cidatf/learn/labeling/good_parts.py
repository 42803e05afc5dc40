"""How unlike the good parts an image is, and which defect it shows. Both from features alone.

Objective: the Mahalanobis distance to a Gaussian of the good parts, plus a ridge regression's
score for "not good". The first finds defects that no label has shown, and the second those that
labels have. Each is in units of its own spread, and their sum is set off on held-out good parts.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np
from scipy.special import logsumexp
from scipy.stats import median_abs_deviation
from sklearn.linear_model import Ridge

from cidatf.learn.labeling.graph import unit
from cidatf.recipes import DEPTHS, GOOD_PARTS, PROMISES

# The fit puts the good parts' threshold where they are as likely as not.
EVEN = 0.5


@dataclasses.dataclass(frozen=True)
class Gaussian:
    """(D,) `mean` and `factor` standardise features. The (D, K) `axes` explain a part of them."""

    mean: np.ndarray
    factor: np.ndarray
    axes: np.ndarray

    @classmethod
    def fit(cls, good: np.ndarray, blocks: Sequence[int]) -> "Gaussian":
        """`blocks` are the widths of the last layer's features, and of two for each earlier stage.

        A stage weighs as the square of its depth, since early ones vary most with harmless grain.
        """
        stages = len(blocks) // 2
        weights = np.append(1, (np.arange(1, stages + 1).repeat(2) / max(stages, 1)) ** 2)
        mean, parts = good.mean(axis=0), np.split(good.var(axis=0), np.cumsum(blocks)[:-1])
        floored = ((p + DEPTHS.variance_floor * p.mean() + 1e-12) * len(p) for p in parts)
        factor = (
            np.concatenate([*floored]) ** -0.5 * weights.repeat(blocks).astype(good.dtype) ** 0.5
        )
        standard = (good - mean) * factor
        variances, mixes = np.linalg.eigh((standard @ standard.T).astype(np.float64))
        variances, mixes = variances[::-1].clip(0)[: GOOD_PARTS.axes], mixes[:, ::-1]
        added = GOOD_PARTS.shrinkage * np.square(standard).sum() / min(standard.shape) + 1e-12
        axes = standard.T @ (mixes[:, : len(variances)] / (variances + added) ** 0.5)
        return cls(mean, factor, np.pad(axes, [(0, 0), (0, GOOD_PARTS.axes - len(variances))]))

    def standardised(self, features: np.ndarray) -> np.ndarray:
        return (features - self.mean) * self.factor

    def log_distances(self, features: np.ndarray) -> np.ndarray:
        standard = self.standardised(features)
        left = np.square(standard).sum(axis=1) - np.square(standard @ self.axes).sum(axis=1)
        return np.log(np.maximum(left, GOOD_PARTS.least_distance))


@dataclasses.dataclass(frozen=True)
class Fit:
    """Logits are [log distance, features @ kernel + bias] @ head + offsets, "unknown" last."""

    gaussian: Gaussian
    kernel: np.ndarray
    bias: np.ndarray
    head: np.ndarray
    offsets: np.ndarray


def fit(
    features: np.ndarray,
    labels: np.ndarray,
    groups: np.ndarray,
    unlabeled: np.ndarray,
    blocks: Sequence[int],
) -> Fit:
    """Class 0 is the good one. It is the likelier for all but a few of the held-out good parts."""
    features, unlabeled, classes = features.astype("f4"), unlabeled.astype("f4"), labels.max() + 1
    is_good, folds = labels == 0, np.full(len(labels), -1)
    folds[is_good] = np.unique(groups[is_good], return_inverse=True)[1] % GOOD_PARTS.folds
    gaussian, held_out = (
        Gaussian.fit(features[is_good], blocks),
        np.zeros((len(labels), classes + 1)),
    )
    for fold in np.unique(folds[is_good]):
        others = Gaussian.fit(features[is_good & (folds != fold)], blocks)
        held_out[folds == fold, 0] = others.log_distances(features[folds == fold])
    head = np.zeros((classes + 1, classes + 1))
    if classes == 1:
        head[0, 0] = -GOOD_PARTS.steepness / (held_out[:, 0].std() + 1e-6)
        kernel, bias, rivals = np.zeros((features.shape[1], 1)), np.zeros(1), slice(1, None)
    else:
        guessed, guesses = _pseudo_labeled(
            gaussian, held_out[is_good, 0], features, labels, unlabeled
        )
        for fold in np.unique(folds[is_good]):
            ridge = _ridge(features[folds != fold], labels[folds != fold], guessed, guesses)
            held_out[folds == fold, 1:] = ridge.predict(features[folds == fold])
        ridge = _ridge(features, labels, guessed, guesses)
        kernel, bias, rivals = ridge.coef_.T, ridge.intercept_, slice(1, -1)
        mixed = np.concatenate([features[~is_good], unlabeled])
        mixed = np.column_stack([gaussian.log_distances(mixed), ridge.predict(mixed)[:, 0]])
        weights = [-1, 1] / (np.vstack([held_out[is_good, :2], mixed]).std(axis=0) + 1e-6)
        spread = (held_out[is_good, :2] @ weights).std() + 1e-6
        head[:2, 0] = GOOD_PARTS.steepness * weights / spread
        head[2:, 1:-1] = GOOD_PARTS.naming_scale * (np.eye(classes - 1) - 1 / (classes - 1))
    logits, offsets = held_out[is_good] @ head, np.zeros(classes + 1)
    scores = logsumexp(logits[:, rivals], axis=1) - logits[:, 0]
    # One odd image among few would set the threshold above every defect.
    offsets[0] = rarely_exceeded(scores[scores <= _fence(scores)])
    return Fit(gaussian, kernel, bias, head, offsets)


def _fence(scores: np.ndarray) -> float:
    """A few odd scores do not move it."""
    spread = median_abs_deviation(scores, scale="normal")
    return float(np.median(scores) + GOOD_PARTS.odd_deviations * spread)


def odd_ones(features: np.ndarray, groups: np.ndarray, blocks: Sequence[int]) -> np.ndarray:
    """Which of the images that were given as good parts are far from the others.

    The Gaussians are fitted to the nearest alone, so that odd images cannot vouch for each other.
    """
    features, most = features.astype("f4"), max(1, int(GOOD_PARTS.most_odd * len(features)))
    gaps = np.abs(features - np.median(features, axis=0))
    distances = np.square(gaps / (np.quantile(gaps, 0.75, axis=0) + 0.1 * gaps.mean())).sum(axis=1)
    is_core = np.argsort(np.argsort(-distances)) >= most
    folds = np.unique(groups, return_inverse=True)[1] % GOOD_PARTS.folds
    for fold in np.unique(folds):
        others = Gaussian.fit(features[is_core & (folds != fold)], blocks)
        distances[folds == fold] = others.log_distances(features[folds == fold])
    return (distances > _fence(distances)) & (np.argsort(np.argsort(-distances)) < most)


def rarely_exceeded(scores: np.ndarray) -> float:
    """The conformal quantile, which a fresh good part exceeds with the chance that is allowed."""
    rank = int(np.ceil((len(scores) + 1) * (1 - PROMISES.false_rejects)))
    return float(np.sort(scores)[min(rank, len(scores)) - 1])


def _pseudo_labeled(
    gaussian: Gaussian,
    usual: np.ndarray,
    features: np.ndarray,
    labels: np.ndarray,
    pool: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Near images are good. Far ones have the defect whose shots lie most in their direction."""
    distances, defects = gaussian.log_distances(pool), np.unique(labels[labels > 0])
    means = np.stack([features[labels == label].mean(axis=0) for label in defects])
    likeness = gaussian.standardised(pool) @ unit(gaussian.standardised(means)).T
    is_far = distances > rarely_exceeded(usual)
    rows = is_far | (distances < np.quantile(usual, GOOD_PARTS.surely_good))
    return pool[rows], (defects[likeness.argmax(axis=1)] * is_far)[rows]


def _ridge(
    features: np.ndarray, labels: np.ndarray, guessed: np.ndarray, guesses: np.ndarray
) -> Ridge:
    """The good parts weigh as much as all defects, of which each weighs the same."""
    worth = np.minimum(1, GOOD_PARTS.pseudo_worth / np.bincount(guesses)[guesses])
    points, labels = np.concatenate([features, guessed]), np.append(labels, guesses)
    weights, classes = np.append(np.ones(len(features)), worth), labels.max() + 1
    totals = np.bincount(labels, weights)
    weights *= totals.mean() / totals[labels] / np.where(labels, classes - 1, 1)
    ridge = Ridge(GOOD_PARTS.penalty * float(points.var(axis=0).sum()) + 1e-6, solver="cholesky")
    return ridge.fit(points, np.eye(classes, dtype=np.float32)[labels], weights)
