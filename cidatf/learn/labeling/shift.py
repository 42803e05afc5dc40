"""How far a domain has moved as a whole, as against a change in the shares of its classes."""

import numpy as np
import scipy.optimize

from cidatf.recipes import DEPTHS


def novelty(features: np.ndarray, means: np.ndarray) -> float:
    """The squared gap from the features' mean to any mixture of earlier means, over their variance.

    What chance adds to the gap of so many images is taken off.
    """
    if not len(means):
        return 1.0
    features = features.astype(np.float32)
    gap = unexplained(features.mean(axis=0), means.astype(np.float32))
    return max(float(gap @ gap) / (float(features.var(axis=0).sum()) + 1e-9) - 1 / len(features), 0)


def unexplained(point: np.ndarray, means: np.ndarray) -> np.ndarray:
    """(D,) the step to a point from the nearest mixture of the (K, D) means."""
    offsets = means - point
    whole = 100 * np.linalg.norm(offsets) + 1
    system = np.vstack([offsets.T, np.full(len(means), whole)])
    return -scipy.optimize.nnls(system, np.append(np.zeros(len(point)), whole))[0] @ offsets


def variance_ratios(then: np.ndarray, now: np.ndarray) -> np.ndarray:
    """(D,) each feature's earlier share of the whole variance, over its present one."""
    then, now = (v / (v.mean() + 1e-12) + DEPTHS.variance_floor for v in (then, now))
    return then / now
