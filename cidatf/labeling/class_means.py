"""The pseudo-labeller for photos: class means, refined on a backbone's features."""

import dataclasses

import numpy as np
import scipy.special
from sklearn.utils.extmath import randomized_svd

from cidatf.labeling.evidence import Evidence, PseudoLabels
from cidatf.labeling.graph import Graph, embed, neighbour_count, unit
from cidatf.recipes import ClassMeanLabeler


@dataclasses.dataclass(frozen=True)
class NormalisedFeatures:
    """A domain's features and the known classes' past, as unit vectors about one centre.

    Attributes:
        points: (N, D), one for each image.
        anchors: (known classes, D), the mean of each in earlier domains.
    """

    points: np.ndarray
    anchors: np.ndarray
    graph: Graph

    @classmethod
    def of(cls, labeler: ClassMeanLabeler, evidence: Evidence) -> "NormalisedFeatures":
        assert evidence.class_means is not None
        points, anchors = evidence.features.astype(np.float32), evidence.class_means
        # The domain's own mean alone would erase the classes of a domain that has few.
        centre = (anchors.mean(axis=0) + points.mean(axis=0)) / 2
        points, anchors = points - centre, anchors - centre
        neighbours = neighbour_count(len(points), evidence.num_classes)
        if labeler.whitens_from is not None and len(points) >= labeler.whitens_from:
            axes = _whitening(points, evidence.num_classes)
            # Those axes alone would lose sight of the classes that the domain lacks.
            points, anchors = (np.hstack([unit(x), unit(x @ axes)]) for x in (points, anchors))
        return cls(unit(points), unit(anchors), Graph(embed(points), neighbours))


def _whitening(points: np.ndarray, num_classes: int) -> np.ndarray:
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


def refine_labels(labeler: ClassMeanLabeler, evidence: Evidence) -> PseudoLabels:
    space, num_classes = NormalisedFeatures.of(labeler, evidence), evidence.num_classes
    shot_rows, shot_labels = evidence.shot_rows, evidence.shot_labels
    graph, num_known = space.graph, len(space.anchors)
    walking, smoothing = labeler.walks, labeler.neighbours > 0
    # With a few images a class, neighbours are often of other classes.
    trust = min(1.0, graph.size / (15 * num_classes))
    points = unit(space.points + smoothing * trust * graph.smooth(space.points, 1))
    given = np.eye(num_classes, dtype=np.float32)[shot_labels]
    anchors = unit(given.T @ space.points[shot_rows]) / 2
    anchors[:num_known] += space.anchors
    walking_trust = walking * trust
    walks = walking_trust * np.log(_walk(graph, points @ space.anchors.T, shot_rows, given))
    presence = np.ones(num_classes, np.float32)

    def settled(logits: np.ndarray) -> np.ndarray:
        scores = _rebalanced(scipy.special.softmax(logits, axis=1), labeler.balancing * presence)
        scores += labeler.neighbours * trust * (graph.smooth(scores, 1) - scores)
        scores[shot_rows] = given
        return scores

    scores = settled(2 * walks + (1 - walking_trust) * labeler.sharpness * points @ unit(anchors).T)
    for _ in range(labeler.rounds):
        means = scores.T @ points / (scores.sum(axis=0)[:, None] + 1e-3)
        if labeler.finds_absent:
            presence[:num_known] = _presence(unit(means[:num_known]) @ space.anchors.T)
        presence[shot_labels] = 1
        likeness = points @ unit(presence[:, None] * means + labeler.anchoring * anchors).T
        prior = labeler.prior_weight * (walks + np.log(presence + 0.01))
        scores = settled(labeler.sharpness * likeness + prior)
    return PseudoLabels.of_scores(scores)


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
