"""Lays the known classes over a new domain, in a space where a class is a round cluster."""

import dataclasses

import numpy as np
from scipy.special import softmax
from sklearn.utils.extmath import randomized_svd

from cidatf.learn.labeling.evidence import Evidence
from cidatf.learn.labeling.graph import Graph, neighbour_count, unit
from cidatf.learn.labeling.names import name_logits
from cidatf.learn.labeling.shift import variance_ratios
from cidatf.learn.labeling.trust import Trust
from cidatf.recipes import MixtureLabeler

# These bound the time. More of either changes no result.
_WIDTH, _MOST_IMAGES = 320, 3000


@dataclasses.dataclass(frozen=True)
class Overlay:
    """A domain's features and the known classes' means, about the middle of those classes.

    Attributes:
        shares: (known classes,) a first estimate of their shares in the domain.
        shift: (D,) how far the domain has moved, in the backbone's own features.
        points: (N, width) unit vectors, one for each image.
        anchors: (known classes, width), in units of a usual image's distance from the middle.
    """

    shares: np.ndarray
    shift: np.ndarray
    points: np.ndarray
    anchors: np.ndarray
    graph: Graph

    @classmethod
    def of(cls, labeler: MixtureLabeler, evidence: Evidence, trust: Trust) -> "Overlay":
        assert evidence.class_means is not None and evidence.class_axes is not None
        features, means = evidence.features.astype(np.float32), evidence.class_means
        middle, anchors = features.mean(axis=0), means - means.mean(axis=0)
        shares = np.full(len(means), 1 / len(means), np.float32)
        if labeler.finds_absent:
            shares = _shares(evidence, trust)
        points = _rescaled(features - middle, anchors, evidence.class_axes, 1 - trust.apart)
        axes = _main_axes(points, anchors, evidence.class_axes)
        points = points @ axes
        whitening = np.eye(axes.shape[1], dtype=np.float32)
        if labeler.whitens:
            whitening = _whitening(labeler, points, evidence.class_axes @ axes, evidence)
        points, anchors = points @ whitening, anchors @ axes @ whitening
        graph = Graph(unit(points), neighbour_count(len(points), evidence.num_classes))
        points = points + shares @ anchors
        anchors = anchors / (np.linalg.norm(points, axis=1).mean() + 1e-9)
        return cls(shares, middle - shares @ means, unit(points), anchors, graph)


def _shares(evidence: Evidence, trust: Trust) -> np.ndarray:
    """Even ones, unless the parent's answers or the names can be trusted."""
    known = len(trust.answered)
    shares = 1 / known + trust.near * (trust.answered - 1 / known)
    if evidence.texts is not None:
        named = softmax(name_logits(evidence.features, evidence.texts[:known], centring=0), axis=1)
        shares += trust.names[:known].mean() * (named.mean(axis=0) - shares)
    return shares.astype(np.float32)


def _rescaled(
    centred: np.ndarray, anchors: np.ndarray, axes: np.ndarray, strength: float
) -> np.ndarray:
    """Gives each feature the share of the variance that it had in earlier domains.

    Where classes are far apart, a variance tells which are present, and is left alone.
    """
    earlier = anchors.var(axis=0) + np.square(axes).sum(axis=1).mean(axis=0)
    # A few images, or a few stored axes, tell little of a variance.
    count = min(len(centred), int(axes.any(axis=2).sum()))
    strength *= count / (count + axes.shape[1])
    return centred * variance_ratios(earlier, centred.var(axis=0)) ** (strength / 2)


def _main_axes(points: np.ndarray, anchors: np.ndarray, class_axes: np.ndarray) -> np.ndarray:
    """(D, width) the directions in which this domain and the earlier ones vary most."""
    sample = points[:: -(-len(points) // _MOST_IMAGES)]
    earlier = class_axes[:, : max(_MOST_IMAGES // len(anchors), 1)].reshape(-1, points.shape[1])
    past = np.vstack([anchors, earlier]) / len(anchors) ** 0.5
    rows = np.vstack([sample / len(sample) ** 0.5, past])
    width = min(max(_WIDTH, len(anchors)), *rows.shape)
    return randomized_svd(rows, width, n_iter=2, random_state=0)[2].T


def _whitening(
    labeler: MixtureLabeler, points: np.ndarray, class_axes: np.ndarray, evidence: Evidence
) -> np.ndarray:
    """Shrinks each direction by how much the images of one class differ along it.

    Only labels show that: neighbours may share their stain or light, and differ in class.
    """
    earlier, width = class_axes.reshape(-1, points.shape[1]), points.shape[1]
    scatter = labeler.past_worth * earlier.T @ earlier / (np.square(earlier).sum() + 1e-12)
    if len(labels := evidence.shot_labels):
        shots, counts = points[evidence.shot_rows], np.bincount(labels)[labels, None]
        residuals = shots - (evidence.given.T @ shots)[labels] / counts
        residuals *= (counts.mean() / counts) ** 0.25
        whole = evidence.num_classes * points.var(axis=0).sum() + 1e-12
        scatter += residuals.T @ residuals / whole
    spreads, directions = np.linalg.eigh(scatter + labeler.shrinkage * np.eye(width))
    return (directions / np.sqrt(spreads)).astype(np.float32)
