"""Which images a person should label: to teach a model, or to measure one."""

import numpy as np
from sklearn.cluster import KMeans
from sklearn.linear_model import Ridge

from cidatf.learn.labeling.evidence import ABSTAINS, Evidence, PseudoLabels, label_weights
from cidatf.learn.labeling.graph import embed
from cidatf.recipes import REVIEW


def class_scores(evidence: Evidence, pseudo: PseudoLabels) -> np.ndarray:
    """(N, classes) outputs of a regression on the labels so far, and lightly on pseudo-labels."""
    points, rows = embed(evidence.features.astype(np.float32)), pseudo.labels != ABSTAINS
    if not rows.any():
        return np.zeros((len(points), evidence.num_classes))
    labels, given = pseudo.labels[rows], np.cumsum(rows)[evidence.shot_rows] - 1
    weights = label_weights(labels, given, REVIEW.pseudo_worth)
    ridge = Ridge(REVIEW.ridge_penalty)
    return ridge.fit(points[rows], np.eye(evidence.num_classes)[labels], weights).predict(points)


def informative(
    evidence: Evidence, scores: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """`count` unlabeled rows: one from each cluster of those in doubt, the largest cluster first.

    With no labels yet, all are in doubt, so new classes and junk get clusters of their own.
    """
    pool = np.setdiff1d(np.arange(len(scores)), evidence.shot_rows)
    if len(pool) <= count:
        return pool
    if len(evidence.shot_rows):
        margins = np.diff(np.sort(scores[pool], axis=1)[:, -2:], axis=1)[:, 0]
        pool = pool[np.argsort(margins, kind="stable")[: REVIEW.doubted_a_pick * count]]
    return pool[_typical(embed(evidence.features.astype(np.float32))[pool], count, rng)]


def varied(features: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    if len(features) <= count:
        return np.arange(len(features))
    return _typical(embed(features.astype(np.float32)), count, rng)


def _typical(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    clusters = KMeans(count, random_state=int(rng.integers(2**31))).fit(points)
    gaps = np.linalg.norm(points - clusters.cluster_centers_[clusters.labels_], axis=1)
    ranked = np.lexsort((gaps, clusters.labels_, -np.bincount(clusters.labels_)[clusters.labels_]))
    is_typical = np.diff(clusters.labels_[ranked], prepend=-1) != 0
    # Images that look the same can leave a cluster empty.
    return np.concatenate([ranked[is_typical], ranked[~is_typical]])[:count]


def audit_by_confidence(
    confidences: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Rows to label, drawn evenly from bands of confidence, and the band of every image."""
    bands = int(np.clip(count // REVIEW.fewest_audited, 1, REVIEW.most_bands))
    ranks = np.argsort(np.argsort(confidences, kind="stable"))
    groups = ranks * bands // len(ranks)
    return _drawn(groups, np.bincount(np.arange(count) * bands // count), rng), groups


def audit_of_disagreement(
    differs: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """As `audit_by_confidence`, mostly where two models differ. The rest keep it unbiased."""
    disputed = min(differs.sum(), round(count * (1 - REVIEW.agreed_share)))
    agreed = min((~differs).sum(), count - disputed)
    groups = differs.astype(int)
    return _drawn(groups, np.array([agreed, count - agreed]), rng), groups


def _drawn(groups: np.ndarray, counts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """In random order, so that a sheet which is left half done is still a fair sample."""
    order = rng.permutation(len(groups))
    rows = [order[groups[order] == group][:count] for group, count in enumerate(counts)]
    return rng.permutation(np.concatenate(rows))
