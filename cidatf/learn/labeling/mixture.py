"""The pseudo-labeller for photos: a mixture of classes on a backbone's features.

The known classes have moved with the domain, a new one lies about its shots, and what is far from
the whole domain is of no class. The parent's probabilities and the classes' names are the prior.
"""

import dataclasses

import numpy as np
from scipy.special import log_softmax, softmax
from sklearn.linear_model import Ridge

from cidatf.learn.labeling.evidence import Evidence, PseudoLabels, label_weights
from cidatf.learn.labeling.graph import agreement, rebalanced, unit
from cidatf.learn.labeling.names import name_logits, name_weights
from cidatf.learn.labeling.outliers import outliers
from cidatf.learn.labeling.shift import Overlay
from cidatf.recipes import NAMES, MixtureLabeler


def mixture_labels(labeler: MixtureLabeler, evidence: Evidence) -> PseudoLabels:
    rows = np.flatnonzero(~outliers(labeler, evidence))
    scores = np.zeros((len(evidence.features), evidence.num_classes), np.float32)
    shift = None
    if len(rows) > 1:
        inliers = evidence.take(rows)
        space = Overlay.of(labeler, inliers)
        scores[rows], shift = _memberships(labeler, inliers, space), space.shift
    elif evidence.probabilities is not None:
        scores[rows, : evidence.probabilities.shape[1]] = evidence.probabilities[rows]
    scores[evidence.shot_rows] = evidence.given
    return dataclasses.replace(PseudoLabels.of_scores(scores), shift=shift)


def _trust(labeler: MixtureLabeler, evidence: Evidence) -> float:
    """In the domain's clusters, from 0 to 1.

    Where the known classes lie nearer each other than their own images do, as cells under one
    stain, clusters follow the light and not the class.
    """
    assert evidence.class_means is not None and evidence.class_axes is not None
    between = evidence.class_means.var(axis=0).sum()
    within = np.square(evidence.class_axes[:, 0]).sum(axis=1).mean()
    return evidence.density(labeler.dense_a_class) * float(
        between**2 / (between**2 + within**2 + 1e-12)
    )


def _prior(
    labeler: MixtureLabeler, evidence: Evidence, shares: np.ndarray, even: float
) -> np.ndarray:
    """(N, classes) log-odds against the parent's favourite, less most of what the shift adds.

    The parent knows nothing of a new class, which therefore counts as its favourite does.
    """
    assert evidence.probabilities is not None and evidence.typical_logits is not None
    logits, typical = np.log(evidence.probabilities + 1e-30), evidence.typical_logits
    logits -= labeler.debiasing * even * (logits.mean(axis=0) - shares @ typical)
    # Parents differ in how sure they are of a typical image.
    margin = max(float((typical.diagonal() - typical.mean(axis=1)).mean()), 1)
    prior = np.zeros((len(logits), evidence.num_classes), np.float32)
    prior[:, : len(typical)] = logits - logits.max(axis=1, keepdims=True)
    return labeler.prior_weight * (2 - even) * prior / margin


def _memberships(labeler: MixtureLabeler, evidence: Evidence, space: Overlay) -> np.ndarray:
    """(N, classes) probabilities, by a few rounds of expectation maximisation."""
    given = evidence.given
    points, graph, trust = space.points, space.graph, _trust(labeler, evidence)
    past = np.zeros((evidence.num_classes, points.shape[1]), np.float32)
    past[: len(space.anchors)] = space.anchors
    shots = labeler.shot_anchoring * unit(given.T @ points[evidence.shot_rows])
    by_names = np.zeros((len(points), evidence.num_classes), np.float32)
    if evidence.texts is not None:
        weights = name_weights(evidence)
        by_names = log_softmax(name_logits(evidence.features, evidence.texts), axis=1)
        members = np.exp(by_names).T
        means = members @ points / (members.sum(axis=1, keepdims=True) + 1)
        shots += labeler.name_anchoring * weights[:, None] * means
        by_names = labeler.name_weight * weights * np.maximum(by_names, NAMES.least_log_probability)
    # Centring splits a domain that is nearly one class. Its neighbours then disagree, though they
    # should not, and the parent's own view of the shares is the better one.
    labels = (points @ unit(past + shots).T).argmax(axis=1)
    agreed = agreement(labels.repeat(graph.neighbours.shape[1]), labels[graph.neighbours.ravel()])
    low, high = labeler.agreement
    even = 1 - labeler.finds_absent * trust * float(np.clip((high - agreed) / (high - low), 0, 1))
    prior = _prior(labeler, evidence, space.shares, even) + by_names

    def settled(scores: np.ndarray) -> np.ndarray:
        scores[evidence.shot_rows] = given
        scores = graph.diffused(scores, labeler.neighbours * trust, labeler.walk_steps)
        scores[evidence.shot_rows] = given
        return scores

    def expected(means: np.ndarray) -> np.ndarray:
        likeness = labeler.sharpness * (1 + 2 * even) / 3 * points @ unit(means).T
        return settled(rebalanced(softmax(likeness + prior, axis=1), labeler.balancing * even))

    scores = expected(past + shots)
    anchors = labeler.anchoring / max(trust, 0.05) * past + shots
    for _ in range(labeler.rounds):
        scores = expected(scores.T @ points / (scores.sum(axis=0)[:, None] + 1) + anchors)
    # In a domain that the parent has met, it has learnt what clusters can tell, and they drift.
    stay, known = 1 / (1 + (evidence.novelty / labeler.half_novelty) ** 4), len(space.anchors)
    parents = scores[:, :known].sum(axis=1, keepdims=True) * evidence.probabilities
    scores[:, :known] += stay * (parents - scores[:, :known])
    scores[evidence.shot_rows] = given
    # Class means waste labels: only a classifier learns what tells look-alike classes apart.
    say = len(given) / (len(given) + labeler.shots_for_half * evidence.num_classes)
    if say:
        fitted = _ridge(labeler, evidence, scores.argmax(axis=1), space.shift)
        scores += say * (settled(softmax(labeler.sharpness * fitted, axis=1)) - scores)
    # Labels of most known classes, and none of one, suggest that the domain lacks it.
    counts = given.sum(axis=0)[:known]
    scores[:, np.flatnonzero(counts == 0)] /= 1 + np.median(counts)
    return scores / scores.sum(axis=1, keepdims=True)


def _ridge(
    labeler: MixtureLabeler, evidence: Evidence, labels: np.ndarray, shift: np.ndarray
) -> np.ndarray:
    """(N, classes) outputs of a regression on the shots, the pseudo-labels and the moved past."""
    features, points = evidence.features.astype(np.float32), evidence.earlier_points
    past = (points + shift).reshape(-1, features.shape[1])
    classes = np.concatenate([labels, np.arange(len(points)).repeat(points.shape[1])])
    weights = np.concatenate(
        [
            label_weights(labels, evidence.shot_rows, labeler.ridge_pseudo_worth),
            np.full(len(past), labeler.ridge_past_worth / points.shape[1]),
        ]
    )
    ridge = Ridge(labeler.ridge_penalty * float(features.var(axis=0).sum()) + 1e-6)
    wanted = np.eye(evidence.num_classes, dtype=np.float32)[classes]
    return ridge.fit(np.vstack([features, past]), wanted, weights).predict(features)
