"""A linear classifier of one domain, which knows how often it doubts images that it never saw.

The model's own confidence cannot serve: it is higher on the images that it was trained on.
"""

import dataclasses

import numpy as np
from sklearn.preprocessing import normalize

from cidatf.recipes import PROBE


def near_copies(features: np.ndarray) -> np.ndarray:
    """(N, N) which images are far nearer to each one than its other neighbours, itself included."""
    points = normalize(features - features.mean(axis=0))
    squares = np.maximum(2 - 2 * points @ points.T, 0)
    rank = min(PROBE.unrelated_neighbour, len(points) - 1)
    usual = np.partition(squares, rank, axis=1)[:, rank, None]
    return (squares < PROBE.copy_distance**2 * usual) | np.eye(len(points), dtype=bool)


def independent_count(copies: np.ndarray) -> float:
    """How many images they are worth, since a series counts as one."""
    return len(copies) ** 2 / float(copies.sum())


def left_out_ridge(
    design: np.ndarray, wanted: np.ndarray, penalties: np.ndarray, hidden: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A ridge regression's weights, and its output for each row i without the rows `hidden[i]`.

    A row weighs the inverse of its penalty. One inverse serves all, as in leave-one-out.
    """
    inverse = np.linalg.inv(design @ design.T + np.diag(penalties))
    duals, outputs = inverse @ wanted, wanted.copy()
    for row, rows in enumerate(map(np.flatnonzero, hidden)):
        outputs[row] -= np.linalg.solve(inverse[np.ix_(rows, rows)], duals[rows])[rows == row][0]
    return design.T @ duals, outputs


def _design(features: np.ndarray, mean: np.ndarray) -> np.ndarray:
    return np.column_stack([normalize(features - mean), np.ones(len(features))])


@dataclasses.dataclass(frozen=True)
class Probe:
    """A ridge regression from a trunk's features to the classes that a model gave them.

    Attributes:
        mean: (D,) of the features.
        weights: (D + 1, classes of the domain).
        threshold: An image is doubted if its best output is lower.
        rates: (classes of the domain,) the share of unseen images that it doubts in each.
        count: How many independent images those rates rest on.
    """

    mean: np.ndarray
    weights: np.ndarray
    threshold: np.ndarray
    rates: np.ndarray
    count: np.ndarray

    @classmethod
    def fit(cls, features: np.ndarray, labels: np.ndarray) -> "Probe | None":
        """None if all images have one class."""
        _, labels, sizes = np.unique(labels, return_inverse=True, return_counts=True)
        if len(sizes) < 2:
            return None
        mean, copies = features.mean(axis=0), near_copies(features)
        # Classes weigh the same, or whatever is new would pass for the largest.
        penalties = PROBE.penalty * len(sizes) * sizes[labels] / len(labels)
        wanted = np.eye(len(sizes))[labels]
        weights, unseen = left_out_ridge(_design(features, mean), wanted, penalties, copies)
        best, given = unseen.max(axis=1), unseen.argmax(axis=1)
        threshold = np.quantile(best, PROBE.doubted_share)
        doubted, totals = (np.bincount(given, w, len(sizes)) for w in (best < threshold, None))
        rates = (doubted + PROBE.doubted_share) / (totals + 1)
        count = np.array(independent_count(copies))
        return cls(mean, weights.astype(np.float16), np.array(threshold), rates, count)

    def judge(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(N,) margins, which are negative where it doubts, and the usual chance of that."""
        outputs = _design(features, self.mean) @ self.weights
        return outputs.max(axis=1) - self.threshold, self.rates[outputs.argmax(axis=1)]
