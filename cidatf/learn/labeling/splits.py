"""New classes that were a part of an old one, so that the parent is sure of the wrong answer."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import scipy.sparse
from scipy.spatial.distance import cdist

from cidatf.learn.labeling.evidence import Evidence, PseudoLabels
from cidatf.learn.labeling.graph import Graph, embed, neighbour_count
from cidatf.recipes import SPLITS

UNFAMILIAR = -1


def familiar_as(probabilities: np.ndarray, unknown: np.ndarray, threshold: float) -> np.ndarray:
    """The parent's class of each image that it finds familiar."""
    return np.where(unknown <= threshold, probabilities.argmax(axis=1), UNFAMILIAR)


def former_class(familiar: np.ndarray) -> int | None:
    """The old class that nearly all of these images pass for, if there is one."""
    votes = np.bincount(familiar + 1, minlength=2)
    best = int(votes[1:].argmax())
    return best if votes[best + 1] >= SPLITS.familiar_share * votes.sum() > 0 else None


def shared_out(whole: np.ndarray, parts: Sequence[np.ndarray]) -> np.ndarray:
    """For each row of an old class: the part whose mean is nearer than that of the whole, or -1."""
    groups = [rows.reshape(len(rows), -1).astype(np.float32) for rows in (whole, *parts)]
    gaps = cdist(groups[0], [rows.mean(axis=0) for rows in groups], "sqeuclidean")
    # The mean of a few images lies far from everything, by chance alone.
    gaps -= [rows.var(axis=0).sum() / max(len(rows) - 1, 1) for rows in groups]
    return gaps.argmin(axis=1) - 1


def is_split(is_moved: np.ndarray) -> bool:
    return bool(SPLITS.smallest_part <= is_moved.mean() <= 1 - SPLITS.smallest_part)


def with_splits(pseudo: PseudoLabels, evidence: Evidence) -> PseudoLabels:
    """Where shots mark a cluster among the usual images of an old class, it gets their class."""
    if evidence.familiar is None or evidence.probabilities is None:
        return pseudo
    labels, confidence = pseudo.labels.copy(), pseudo.confidence.copy()
    known, parents = evidence.probabilities.shape[1], evidence.probabilities.argmax(axis=1)
    points, shots = embed(evidence.features.astype(np.float32)), evidence.shot_rows
    count, is_tentative = neighbour_count(len(points), evidence.num_classes), pseudo.is_tentative
    taught = evidence.shot_labels[evidence.shot_labels >= known]
    for new in np.setdiff1d(taught, evidence.described):
        own = shots[evidence.shot_labels == new]
        around = np.argsort(-points[own] @ points.T, axis=1)[:, : count + 1].ravel()
        old = former_class(evidence.familiar[around])
        # An odd shot of a truly new class has such neighbours too, but draws other images.
        if old is None or old != former_class(evidence.familiar[labels == new]):
            continue
        rows = np.union1d(own, np.flatnonzero((parents == old) & np.isin(labels, (old, new))))
        features, is_shot = evidence.features[rows], np.isin(rows, shots)
        inside = _cluster(features, np.isin(rows, own), is_shot)
        if inside is None:
            is_nearer = shared_out(features, [evidence.features[own]]) == 0
            inside = is_nearer & ~is_shot & is_split(is_nearer)
        if len(moved := rows[inside]):
            labels[moved], is_tentative = new, False
            confidence[moved] = np.maximum(confidence[moved], np.median(confidence))
    return dataclasses.replace(
        pseudo, labels=labels, confidence=confidence, is_tentative=is_tentative
    )


def _cluster(features: np.ndarray, is_own: np.ndarray, is_shot: np.ndarray) -> np.ndarray | None:
    """Which rows lie on the side of its own shots, and of no others, if a gap divides them."""
    if len(features) < SPLITS.fewest_images:
        return None
    graph = Graph(embed(features.astype(np.float32)), neighbour_count(len(features), 2))
    ranked = np.argsort(-graph.reach(is_own[:, None].astype(np.float32))[:, 0], kind="stable")
    inner = scipy.sparse.tril(graph.weights[ranked][:, ranked]).sum(axis=1)
    volumes = np.cumsum(graph.degrees[ranked])
    smaller = np.minimum(volumes, volumes[-1] - volumes)
    # Conductance: the edges that a cut after each row severs, over those of its smaller side.
    leaks = (volumes - 2 * np.cumsum(inner)) / (smaller + 1e-9)
    is_fair = (np.cumsum(is_own[ranked]) == is_own.sum()) & ~np.cumsum(
        (is_shot & ~is_own)[ranked], dtype=bool
    )
    leaks[~is_fair | (smaller < SPLITS.smallest_part * volumes[-1])] = np.inf
    if leaks.min() > SPLITS.widest_gap:
        return None
    return np.isin(np.arange(len(features)), ranked[: leaks.argmin() + 1])
