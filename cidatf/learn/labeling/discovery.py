"""Finds the groups of images that belong to no known class."""

import dataclasses

import numpy as np
import scipy.cluster.hierarchy
from sklearn.metrics import pairwise_distances, silhouette_score

from cidatf.learn.labeling.evidence import Evidence
from cidatf.learn.labeling.graph import embed, unit
from cidatf.learn.labeling.overlay import Overlay
from cidatf.learn.labeling.trust import Trust
from cidatf.recipes import DISCOVERY, Labeler, MixtureLabeler


@dataclasses.dataclass(frozen=True)
class Group:
    """Rows of the images, the most typical first, and the known class that they resemble most."""

    rows: np.ndarray
    nearest_class: int


def find_groups(labeler: Labeler, evidence: Evidence, wanted: int | None) -> list[Group]:
    """Splits the images ever finer, until `wanted` clusters are of no known class.

    Without `wanted`, it takes the coarsest split with nearly the best silhouette.
    The largest group comes first.
    """
    points, support = _survey(labeler, evidence)
    num_known = support.shape[1]
    tree = scipy.cluster.hierarchy.linkage(points, "ward")
    most = min(
        len(points) - 1, 3 * num_known + (2 * wanted if wanted else DISCOVERY.most_estimated)
    )
    splits = (scipy.cluster.hierarchy.fcluster(tree, n, "maxclust") for n in range(2, most + 1))
    if wanted is None:
        return _unknown_groups(_coarsest_good(points, list(splits)), points, support)
    groups: list[Group] = []
    for count, split in enumerate(splits, start=2):
        groups = _unknown_groups(split, points, support)
        # In a coarser split, known classes may still share their clusters with new ones.
        if len(groups) >= wanted and count >= num_known + wanted:
            break
    return groups[:wanted]


def suspect_groups(
    features: np.ndarray, rows: np.ndarray, support: np.ndarray, wanted: int | None
) -> list[Group]:
    """Of these rows, which a model of good parts would reject. A rare defect may be alone."""
    points, split = np.zeros((len(features), 1)), np.zeros(len(rows), int)
    if len(rows) > DISCOVERY.fewest_members:
        points = embed(features.astype(np.float32))
        tree = scipy.cluster.hierarchy.linkage(points[rows], "ward")
        most = max(2, min(len(rows) // DISCOVERY.fewest_members, DISCOVERY.most_estimated))
        counts = [wanted] if wanted else range(2, most + 1)
        splits = [scipy.cluster.hierarchy.fcluster(tree, n, "maxclust") for n in counts]
        split = splits[0] if wanted else _coarsest_good(points[rows], splits)
    clusters = sorted((rows[split == label] for label in np.unique(split)), key=len, reverse=True)
    return [_group(members, points, support[members].mean(axis=0)) for members in clusters]


def _coarsest_good(points: np.ndarray, splits: list[np.ndarray]) -> np.ndarray:
    distances = pairwise_distances(points)
    fits = np.array([silhouette_score(distances, s, metric="precomputed") for s in splits])
    return splits[np.argmax(fits >= DISCOVERY.good_silhouette * fits.max())]


def _group(rows: np.ndarray, points: np.ndarray, likeness: np.ndarray) -> Group:
    order = np.argsort(-points[rows] @ points[rows].mean(axis=0), kind="stable")
    return Group(rows[order], int(likeness.argmax()))


def _survey(labeler: Labeler, evidence: Evidence) -> tuple[np.ndarray, np.ndarray]:
    """Unit vectors in which classes cluster, and (N, known) support for each known class."""
    if isinstance(labeler, MixtureLabeler):
        # The classes that it looks for have no names yet.
        known = dataclasses.replace(evidence, num_classes=len(evidence.earlier_points))
        space = Overlay.of(labeler, evidence, Trust.of(labeler, known))
        points, graph, support = (
            embed(space.points),
            space.graph,
            space.points @ unit(space.anchors).T,
        )
    else:
        points, graph, support = evidence.features, evidence.graph, evidence.probabilities
    return unit(points + graph.smooth(points, 1)), support


def _unknown_groups(split: np.ndarray, points: np.ndarray, support: np.ndarray) -> list[Group]:
    """A cluster is known if it is nearly the likest to some class, and that class is present."""
    clusters = [np.flatnonzero(split == label) for label in np.unique(split)]
    likeness = np.stack([support[rows].mean(axis=0) for rows in clusters])
    best = likeness.max(axis=0)
    present = best > DISCOVERY.present_likeness * np.quantile(best, DISCOVERY.usual_quantile)
    known = ((likeness >= DISCOVERY.known_likeness * best) & present).any(axis=1)
    groups = []
    for rows, row, is_known in zip(clusters, likeness, known, strict=True):
        if not is_known and len(rows) >= DISCOVERY.fewest_members:
            groups.append(_group(rows, points, row))
    return sorted(groups, key=lambda group: -len(group.rows))
