"""Mends the labels that another model gave, where the rest of the images speak against them."""

import numpy as np
from scipy.special import softmax

from cidatf.learn.labeling.evidence import PseudoLabels
from cidatf.learn.labeling.graph import unit
from cidatf.recipes import ADOPTION


def left_out_scores(features: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Each row's (classes,) outputs from a ridge regression that was fitted to all others."""
    points = unit(features - features.mean(axis=0, dtype=np.float64))
    penalty = ADOPTION.ridge_penalty * np.eye(points.shape[1])
    weighed = np.linalg.solve(points.T @ points + penalty, points.T).T
    leverage, mean = np.sum(weighed * points, axis=1, keepdims=True), wanted.mean(axis=0)
    fitted = weighed @ (points.T @ (wanted - mean))
    return mean + (fitted - leverage * (wanted - mean)) / (1 - leverage)


def mended(features: np.ndarray, given: np.ndarray) -> PseudoLabels:
    """From a teacher's (N, classes) probabilities, which may be one-hot.

    The teacher is trusted as far as the regression agrees with it. No class loses most of its
    images, since a rare one is outvoted even where it is right.
    """
    teachers, beliefs = given.argmax(axis=1), given
    for _ in range(ADOPTION.mending_rounds):
        scores = left_out_scores(features, beliefs)
        error = np.mean(scores.argmax(axis=1) != teachers) * ADOPTION.teachers_share
        prior = (1 - error) * given + (error + 1e-9) / given.shape[1]
        beliefs = softmax(ADOPTION.sharpness * scores + np.log(prior), axis=1)
        kept = np.bincount(teachers, beliefs.argmax(axis=1) == teachers)
        is_outvoted = (2 * kept < np.bincount(teachers))[teachers]
        beliefs[is_outvoted] = given[is_outvoted]
    return PseudoLabels.of_scores(beliefs)
