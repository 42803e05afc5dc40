"""The pseudo-labeller on a backbone's features: a mixture of classes on the unit sphere.

Each image i is a unit vector z_i, in a space where the domain's shift is taken out (`Overlay`).
The labeller finds memberships q_i, and a direction m_c for each class, that maximise

      sharpness * (sum over shots of z_i . m_(y_i))                       the shots
    + sharpness * past_worth * (sum over c of r_c * a_c . m_c)            the earlier means a_c
    + rho * (sum over unlabeled i of
          sharpness * (sum over c of q_ic * z_i . m_c) + entropy(q_i)     the clusters
        + parent_weight * u * q_i . (r * the parent's logits)             the parent
        + q_i . (n * log p(class | its name))                             the names
        + neighbour_weight * t * q_i . (mean q of its neighbours) / 2     the neighbours
        - b / (1 - b) * KL(mean q of the domain, even shares))            the class shares

The weights r, n, t, b and rho are estimated (`trust`, `names`). Where classes are not clusters,
t and rho vanish: what is left is a linear discriminant of the earlier classes and the shots, on
standardised features. u and b fade as known classes get shots, so with many it becomes that of the
labels alone. `_memberships` alternates between the q_i and the m_c.
"""

import dataclasses

import numpy as np
from scipy.special import log_softmax, softmax

from cidatf.learn.labeling.evidence import Evidence, PseudoLabels
from cidatf.learn.labeling.graph import rebalanced, unit
from cidatf.learn.labeling.names import name_logits
from cidatf.learn.labeling.outliers import outliers
from cidatf.learn.labeling.overlay import Overlay
from cidatf.learn.labeling.trust import Trust, constancy
from cidatf.recipes import NAMES, SAME_DOMAIN_NOVELTY, MixtureLabeler


def mixture_labels(labeler: MixtureLabeler, evidence: Evidence) -> PseudoLabels:
    evidence = evidence if labeler.reads_names else dataclasses.replace(evidence, texts=None)
    rows = np.flatnonzero(~outliers(labeler, evidence))
    scores = np.zeros((len(evidence.features), evidence.num_classes), np.float32)
    inliers = evidence.take(rows) if len(rows) else evidence
    shift, trust = None, Trust.of(labeler, inliers)
    if len(rows) > 1:
        space = Overlay.of(labeler, inliers, trust)
        scores[rows], shift = _memberships(labeler, inliers, space, trust), space.shift
    elif evidence.probabilities is not None:
        scores[rows, : evidence.probabilities.shape[1]] = evidence.probabilities[rows]
    scores[evidence.shot_rows] = evidence.given
    # In a new domain it errs as often as one image of each class did in the earlier ones.
    is_new = evidence.novelty / (evidence.novelty + SAME_DOMAIN_NOVELTY)
    return dataclasses.replace(
        PseudoLabels.of_scores(scores),
        shift=shift,
        trust=max(trust.clusters, 1 / labeler.pseudo_worth),
        doubt=is_new * (1 - trust.clusters) * (1 - 1 / evidence.num_classes),
    )


def _memberships(
    labeler: MixtureLabeler, evidence: Evidence, space: Overlay, trust: Trust
) -> np.ndarray:
    """(N, classes) the q that maximises the objective."""
    points, shots, known = space.points, evidence.shot_rows, len(space.anchors)
    prior = np.zeros((len(points), evidence.num_classes), np.float32)
    if evidence.texts is not None:
        named = log_softmax(name_logits(evidence.features, evidence.texts), axis=1)
        prior += trust.names * np.maximum(named, NAMES.least_log_probability)
    dense = trust.clusters * evidence.density(labeler.dense_a_class)
    rho = labeler.cluster_worth * dense**labeler.self_doubt
    rho /= len(points) / evidence.num_classes + labeler.half_cluster
    unlabeled = 1 / (1 + evidence.given[:, :known].sum() / known / labeler.past_worth)
    evenness = labeler.balancing * unlabeled * (1 - trust.near) * (1 - trust.clusters)
    unchanged = constancy(labeler, evidence, points, space.anchors)
    say = _parents_say(labeler, evidence, space.shares, unchanged, trust.near)
    prior[:, :known] += labeler.parent_weight * unlabeled * say
    taught = evidence.given.T @ points[shots]
    taught[:known] += labeler.past_worth * unchanged[:, None] * space.anchors

    scores, others = np.zeros_like(prior), np.delete(points, shots, axis=0)
    for _ in range(labeler.rounds):
        guessed = np.delete(scores, shots, axis=0).T @ others
        logits = labeler.sharpness * points @ unit(taught + rho * guessed).T + prior
        logits += labeler.neighbour_weight * dense * space.graph.smooth(scores, 1)
        scores = rebalanced(softmax(logits, axis=1) + 1e-12, evenness)
        scores[shots] = evidence.given
    return scores


def _parents_say(
    labeler: MixtureLabeler,
    evidence: Evidence,
    shares: np.ndarray,
    unchanged: np.ndarray,
    near: float,
) -> np.ndarray:
    """(N, known classes) its logits less what the shift adds, in units of its usual margin.

    A new class has 0, which is a little below what the parent's favourite usually has.
    """
    assert evidence.probabilities is not None and evidence.typical_logits is not None
    logits, typical = np.log(evidence.probabilities + 1e-30), evidence.typical_logits
    logits -= (1 - near) * (logits.mean(axis=0) - shares @ typical)
    margin = max(float((typical.diagonal() - typical.mean(axis=1)).mean()), 1)
    say = unchanged * (logits - logits.mean(axis=1, keepdims=True)) / margin
    return say - labeler.new_class_level * say.max(axis=1).mean()
