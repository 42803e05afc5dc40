"""The tuned recipes' pseudo-labeller for photos: class means, refined on a backbone's features."""

import dataclasses
from collections.abc import Collection

import numpy as np
import scipy.special
from sklearn.utils.extmath import randomized_svd

from cidatf.networks.sketches import Sketches
from cidatf.training.graph import Graph, embed, neighbour_count

_ROUNDS = 8
_SHARPNESS = 14
# How strongly a class's mean is tied to its past, and half as strongly to its shots.
_ANCHORING = 0.5
# Each of these is only partly trusted: equal class sizes, the walks, and the neighbours.
_BALANCE, _WALKS, _NEIGHBOURS = 0.5, 0.3, 0.3
_FEWEST_TO_WHITEN = 200


def unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1e-9)


@dataclasses.dataclass(frozen=True)
class Scene:
    """A domain's features and the known classes' past, as unit vectors about one centre.

    Attributes:
        points: (N, D), one for each image.
        anchors: (known classes, D), the mean of each in earlier domains.
    """

    points: np.ndarray
    anchors: np.ndarray
    graph: Graph

    @classmethod
    def of(
        cls,
        features: np.ndarray,
        sketches: Sketches,
        num_classes: int,
        without: Collection[str] = (),
    ) -> "Scene":
        points = features.astype(np.float32)
        shares = (sketches.labels == np.unique(sketches.labels)[:, None]) * sketches.shares
        anchors = shares @ sketches.means.astype(np.float32) / shares.sum(axis=1, keepdims=True)
        # The domain's own mean alone would erase the classes of a domain that has few.
        centre = (anchors.mean(axis=0) + points.mean(axis=0)) / 2
        points -= centre
        anchors -= centre
        neighbours = neighbour_count(len(points), num_classes)
        if len(points) >= _FEWEST_TO_WHITEN and "whitening" not in without:
            axes = _telling_axes(points, num_classes)
            # Those axes alone would lose sight of the classes that the domain lacks.
            points, anchors = (np.hstack([unit(x), unit(x @ axes)]) for x in (points, anchors))
        return cls(unit(points), unit(anchors), Graph(embed(points), neighbours))


def _telling_axes(points: np.ndarray, num_classes: int) -> np.ndarray:
    """The main directions, each shrunk by how much neighbours differ along it.

    Neighbours mostly share their class, so what sets them apart is pose, ground or light.
    """
    points = points[:: -(-len(points) // max(6000, 30 * num_classes))]
    width = min(max(64, 2 * num_classes), 256, len(points) // 3, points.shape[1])
    points = points - points.mean(axis=0)
    main = randomized_svd(points, width, random_state=0)[2].T
    points, scaling = points @ main, np.eye(width, dtype=np.float32)
    for _ in range(3):
        graph = Graph(embed(points @ scaling), 2 * neighbour_count(len(points), num_classes))
        differences = points - graph.smooth(points, 1)
        spreads, directions = np.linalg.eigh(differences.T @ differences)
        scaling = directions / np.sqrt(spreads + 0.1 * spreads.mean() + 1e-6)
    return main @ scaling


def refine_labels(
    scene: Scene,
    shot_rows: np.ndarray,
    shot_labels: np.ndarray,
    num_classes: int,
    without: Collection[str] = (),
) -> np.ndarray:
    """Returns (N, classes) scores that sum to one."""
    graph, num_known = scene.graph, len(scene.anchors)
    balancing, walking, smoothing, anchoring = (
        name not in without for name in ("balancing", "walks", "neighbours", "anchoring")
    )
    # With a few images a class, neighbours are often of other classes.
    trust = min(1.0, graph.size / (15 * num_classes))
    points = unit(scene.points + smoothing * trust * graph.smooth(scene.points, 1))
    given = np.eye(num_classes, dtype=np.float32)[shot_labels]
    anchors = unit(given.T @ scene.points[shot_rows]) / 2
    anchors[:num_known] += scene.anchors
    walking_trust = walking * trust
    walks = walking_trust * np.log(_walk(graph, points @ scene.anchors.T, shot_rows, given))
    presence = np.ones(num_classes, np.float32)

    def settled(logits: np.ndarray) -> np.ndarray:
        scores = _rebalanced(scipy.special.softmax(logits, axis=1), balancing * _BALANCE * presence)
        scores += smoothing * _NEIGHBOURS * trust * (graph.smooth(scores, 1) - scores)
        scores[shot_rows] = given
        return scores

    scores = settled(2 * walks + (1 - walking_trust) * _SHARPNESS * points @ unit(anchors).T)
    for _ in range(_ROUNDS):
        means = scores.T @ points / (scores.sum(axis=0)[:, None] + 1e-3)
        if "absence" not in without:
            presence[:num_known] = _presence(unit(means[:num_known]) @ scene.anchors.T)
        presence[shot_labels] = 1
        likeness = points @ unit(presence[:, None] * means + anchoring * _ANCHORING * anchors).T
        scores = settled(_SHARPNESS * likeness + _WALKS * (walks + np.log(presence + 0.01)))
    return scores


def _walk(
    graph: Graph, likeness: np.ndarray, shot_rows: np.ndarray, given: np.ndarray
) -> np.ndarray:
    """(N, classes) visits of short walks from the shots, and from the images nearest an anchor."""
    seeds = np.zeros((graph.size, given.shape[1]), np.float32)
    likeness[shot_rows] = -1
    count = max(1, graph.size // (5 * given.shape[1]))
    nearest = np.argsort(-likeness, axis=0, kind="stable")[:count]
    np.put_along_axis(seeds[:, : likeness.shape[1]], nearest, 1 / count, axis=0)
    seeds[shot_rows] = given
    visits = seeds
    for _ in range(20):
        visits = seeds + 0.8 * graph.smooth(visits, 1)
    return visits / np.maximum(visits.sum(axis=0), 1e-9) + 1e-3 / graph.size


def _presence(likeness: np.ndarray) -> np.ndarray:
    """From 0 to 1 for each known class, by the cosines of its members' mean to every anchor.

    The supposed members of an absent class resemble it little, or resemble another class more.
    """
    own = likeness.diagonal()
    rival = (likeness - 2 * np.eye(len(own))).max(axis=1)
    relative = own / max(np.quantile(own, 0.85), 1e-3)
    return np.clip((relative - 0.35) / 0.2, 0, 1) * np.clip((own - rival + 0.05) / 0.1, 0, 1)


def _rebalanced(scores: np.ndarray, strength: np.ndarray) -> np.ndarray:
    """Sinkhorn's scaling towards equal class sizes, taken only part of the way."""
    weights = np.ones(scores.shape[1], np.float32)
    for _ in range(5):
        sizes = weights * (scores.T @ (1 / (scores @ weights)))
        weights = (weights * sizes.mean() / (sizes + 0.5)) ** strength
    return scores * weights / (scores @ weights)[:, None]
