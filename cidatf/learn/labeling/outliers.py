"""Which images of a domain are of no class, by a backbone's features."""

import numpy as np

from cidatf.learn.labeling.evidence import Evidence
from cidatf.learn.labeling.graph import Graph, embed, neighbour_count, unit
from cidatf.learn.labeling.names import name_weights, text_likeness
from cidatf.recipes import MixtureLabeler

_PAIRED = 1000
# Junk comes in groups, so likeness is averaged over short walks among neighbours.
_STEPS, _GOES_ON = 5, 0.9


def outliers(labeler: MixtureLabeler, evidence: Evidence) -> np.ndarray:
    """The images that are far less like any class than most, or are more like a rejected one.

    Angles are taken about the origin, where all that a domain's images share counts too.
    """
    assert evidence.class_means is not None
    features, known = evidence.features.astype(np.float32), evidence.class_means
    middle, counts = features.mean(axis=0), evidence.given.sum(axis=0)[:, None]
    shots = (evidence.given.T @ features[evidence.shot_rows] + middle) / (counts + 1)
    anchors = np.vstack([known + middle - known.mean(axis=0), shots[counts[:, 0] > 0]])
    points = unit(features)
    likeness, found = (points @ unit(anchors).T).max(axis=1), np.zeros(len(points), bool)
    if evidence.rejects is not None:
        found = (points @ unit(evidence.rejects).T).max(axis=1) > likeness
    if len(points) < 2:
        return found
    graph = Graph(embed(features), neighbour_count(len(points), evidence.num_classes))
    trust = evidence.density(labeler.dense_a_class)

    def is_below(values: np.ndarray, share: float) -> np.ndarray:
        values = graph.diffused(values, _GOES_ON * trust, _STEPS)
        return values < share * np.quantile(values, 0.25)

    # In some backbones, even unrelated images are alike.
    some = points[:: -(-len(points) // _PAIRED)]
    likeness -= max(0, np.quantile(some @ np.vstack([some, unit(known)]).T, 0.001))
    found |= is_below(likeness, labeler.outlier_likeness)
    if evidence.texts is not None and name_weights(evidence).mean() > 0.5:
        is_unnamed = is_below(
            text_likeness(features, evidence.texts).max(axis=1), labeler.outlier_likeness
        )
        found |= is_unnamed & is_below(likeness, labeler.unnamed_likeness)
    found[evidence.shot_rows] = False
    return found
