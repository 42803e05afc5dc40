"""Finds and mends the labels that the rest of the images speak against."""

import numpy as np
from scipy.special import softmax
from sklearn.linear_model import Ridge

from cidatf.learn.labeling.evidence import PseudoLabels
from cidatf.learn.labeling.graph import unit
from cidatf.recipes import ADOPTION, REVIEW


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


def out_of_fold_scores(features: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """(N, classes) outputs of ridge regressions that saw no label of the image's own group.

    The second pass learns without the labels that the first found wrong.
    """
    points, wanted = unit(features - features.mean(axis=0)), np.eye(labels.max() + 1)[labels]
    folds = np.random.default_rng(0).permutation(groups.max() + 1)[groups] % REVIEW.checking_folds
    scores, weights = wanted.copy(), np.bincount(labels)[labels] ** -0.5
    for _ in range(2):
        is_wrong = lead(scores, labels) < 0
        trust = weights / weights.mean() * np.where(is_wrong, REVIEW.doubted_worth, 1)
        for rows in (folds == fold for fold in np.unique(folds) if np.ptp(folds)):
            ridge = Ridge(ADOPTION.ridge_penalty).fit(points[~rows], wanted[~rows], trust[~rows])
            scores[rows] = ridge.predict(points[rows])
    return scores


def lead(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Of each row's label over the best other class."""
    is_own = np.arange(scores.shape[1]) == labels[:, None]
    return scores[is_own] - np.where(is_own, -np.inf, scores).max(axis=1)
