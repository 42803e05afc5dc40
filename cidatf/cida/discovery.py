"""Finds the groups of images that belong to no known class."""

import dataclasses

import numpy as np
import scipy.cluster.hierarchy
from sklearn.metrics import pairwise_distances, silhouette_score

from cidatf.networks.model import Model
from cidatf.training.feature_labels import Scene, unit
from cidatf.training.graph import Graph, embed, neighbour_count
from cidatf.training.inversion import learn_inversion
from cidatf.training.scout import scout
from cidatf.training.stages import Session

MOST_IMAGES = 5000
_FEWEST_MEMBERS = 3
_MOST_ESTIMATED = 60


@dataclasses.dataclass(frozen=True)
class Group:
    """Rows of the images, the most typical first, and the known class that they resemble most."""

    rows: np.ndarray
    nearest_class: int


def find_groups(
    model: Model, images: np.ndarray, wanted: int | None, session: Session
) -> list[Group]:
    """Splits the images ever finer, until `wanted` clusters are of no known class.

    Without `wanted`, it takes the coarsest split with nearly the best silhouette.
    The largest group comes first.
    """
    num_known = len(model.classifier.class_names)
    points, support = _survey(model, images, num_known + (wanted or num_known), session)
    tree = scipy.cluster.hierarchy.linkage(points, "ward")
    most = min(len(points) - 1, 3 * num_known + (2 * wanted if wanted else _MOST_ESTIMATED))
    splits = (scipy.cluster.hierarchy.fcluster(tree, n, "maxclust") for n in range(2, most + 1))
    if wanted is None:
        distances, candidates = pairwise_distances(points), list(splits)
        fits = np.array([silhouette_score(distances, s, metric="precomputed") for s in candidates])
        return _strangers(candidates[np.argmax(fits >= 0.9 * fits.max())], points, support)
    groups: list[Group] = []
    for count, split in enumerate(splits, start=2):
        groups = _strangers(split, points, support)
        # In a coarser split, known classes may still share their clusters with new ones.
        if len(groups) >= wanted and count >= num_known + wanted:
            break
    return groups[:wanted]


def _survey(
    model: Model, images: np.ndarray, num_classes: int, session: Session
) -> tuple[np.ndarray, np.ndarray]:
    """Unit vectors in which classes cluster, and (N, known) evidence for each known class."""
    if model.classifier.architecture.backbone:
        scene = Scene.of(model.classifier.raw(images), model.sketches, num_classes)
        points, graph, support = embed(scene.points), scene.graph, scene.points @ scene.anchors.T
    else:
        judge, neighbours = model.classifier.copy(), neighbour_count(len(images), num_classes)
        augmentation = learn_inversion("learn inversion", judge, model.sketches, images, session)
        points = scout("explore images", judge, images, neighbours, augmentation, session)
        graph, support = Graph(points, neighbours), judge.probabilities(images)
    return unit(points + graph.smooth(points, 1)), support


def _strangers(split: np.ndarray, points: np.ndarray, support: np.ndarray) -> list[Group]:
    """A cluster is known if it is nearly the likest to some class, and that class is present."""
    clusters = [np.flatnonzero(split == label) for label in np.unique(split)]
    likeness = np.stack([support[rows].mean(axis=0) for rows in clusters])
    best = likeness.max(axis=0)
    present = best > 0.45 * np.quantile(best, 0.85)
    known = ((likeness >= 0.85 * best) & present).any(axis=1)
    groups = []
    for rows, row, is_known in zip(clusters, likeness, known, strict=True):
        if not is_known and len(rows) >= _FEWEST_MEMBERS:
            order = np.argsort(-points[rows] @ points[rows].mean(axis=0), kind="stable")
            groups.append(Group(rows[order], int(row.argmax())))
    return sorted(groups, key=lambda group: -len(group.rows))
