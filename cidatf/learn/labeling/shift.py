"""Lays the known classes over a new domain, which is taken to have moved as a whole."""

import dataclasses

import numpy as np
import scipy.optimize
from sklearn.utils.extmath import randomized_svd

from cidatf.learn.labeling.evidence import Evidence
from cidatf.learn.labeling.graph import Graph, embed, neighbour_count, unit
from cidatf.recipes import MixtureLabeler

_WHITENING_IMAGES = 6000


@dataclasses.dataclass(frozen=True)
class Overlay:
    """A domain's features and the known classes' means, as unit vectors in one whitened space.

    Attributes:
        shares: (known classes,) a first estimate of their shares in the domain.
        shift: (D,) how far the domain has moved, in the backbone's own features.
        points: (N, width), one for each image.
        anchors: (known classes, width).
    """

    shares: np.ndarray
    shift: np.ndarray
    points: np.ndarray
    anchors: np.ndarray
    graph: Graph

    @classmethod
    def of(cls, labeler: MixtureLabeler, evidence: Evidence) -> "Overlay":
        assert evidence.class_means is not None and evidence.class_axes is not None
        features, means = evidence.features.astype(np.float32), evidence.class_means
        anchors, offset = means - means.mean(axis=0), features.mean(axis=0) - means.mean(axis=0)
        shares = np.full(len(means), 1 / len(means), np.float32)
        if labeler.finds_absent:
            shares = _shares(labeler, anchors, offset)
        shift = offset - shares @ anchors
        points = features - means.mean(axis=0) - shift
        neighbours = neighbour_count(len(points), evidence.num_classes)
        if labeler.whitens:
            sample = points[:: -(-len(points) // max(_WHITENING_IMAGES, 30 * len(means)))]
            axes = _whitening(labeler, sample, anchors, evidence.class_axes, evidence.num_classes)
            points, anchors = points @ axes, anchors @ axes
        points = unit(points)
        return cls(shares, shift, points, unit(anchors), Graph(embed(points), neighbours))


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


def _shares(labeler: MixtureLabeler, anchors: np.ndarray, offset: np.ndarray) -> np.ndarray:
    """Splits the move of the mean into class shares and a shift, by least squares.

    What shares cannot explain shows how large the shift is. The larger it is, the more of it lies
    along the classes by chance, and the nearer the shares stay to even.
    """
    count = len(anchors)
    shares = even = np.full(count, 1 / count)
    whole = 100 * np.linalg.norm(anchors) + 1
    for _ in range(3):
        pull = np.linalg.norm(offset - shares @ anchors) * (count / labeler.shift_directions) ** 0.5
        system = np.vstack([anchors.T, pull * np.eye(count), np.full(count, whole)])
        shares = scipy.optimize.nnls(system, np.concatenate([offset, pull * even, [whole]]))[0]
    return shares.astype(np.float32)


def _whitening(
    labeler: MixtureLabeler,
    points: np.ndarray,
    anchors: np.ndarray,
    class_axes: np.ndarray,
    num_classes: int,
) -> np.ndarray:
    """The main directions, each shrunk by how much the images of one class differ along it.

    That is known of earlier domains. In this one, it is how neighbours differ.
    """
    both = np.vstack([points / len(points) ** 0.5, anchors / len(anchors) ** 0.5])
    width = min(max(labeler.width, 2 * num_classes), 256, *both.shape)
    main = randomized_svd(both, width, random_state=0)[2].T
    points, scaling = points @ main, np.eye(width, dtype=np.float32)
    earlier = _scatter(class_axes.reshape(-1, len(main)) @ main) + np.eye(width) / width
    neighbours = min(2 * neighbour_count(len(points), num_classes), len(points) - 1)
    for _ in range(2):
        differences = points - Graph(embed(points @ scaling), neighbours).smooth(points, 1)
        spreads, directions = np.linalg.eigh(earlier + _scatter(differences))
        scaling = (directions / np.sqrt(spreads)).astype(np.float32)
    return main @ scaling


def _scatter(rows: np.ndarray) -> np.ndarray:
    return rows.T @ rows / max(float(np.square(rows).sum()), 1e-12)
