"""The one way to ask for pseudo-labels. A labeller is its constants, and a function here."""

from collections.abc import Callable
from typing import Any

from scipy.spatial.distance import cdist

from cidatf.labeling.class_means import refine_labels
from cidatf.labeling.evidence import Evidence, PseudoLabels
from cidatf.labeling.graph_labels import spread_labels
from cidatf.recipes import ClassMeanLabeler, GraphLabeler, Labeler, NearestGuideLabeler


def _nearest_guide(labeler: NearestGuideLabeler, evidence: Evidence) -> PseudoLabels:
    """The guides are the class means, of which there is one for every class."""
    distances = cdist(evidence.features, evidence.class_means)
    distances[evidence.shot_rows, evidence.shot_labels] = -1
    return PseudoLabels.of_scores(-distances)


LABELERS: dict[type, Callable[[Any, Evidence], PseudoLabels]] = {
    GraphLabeler: spread_labels,
    ClassMeanLabeler: refine_labels,
    NearestGuideLabeler: _nearest_guide,
}


def pseudo_label(labeler: Labeler, evidence: Evidence) -> PseudoLabels:
    return LABELERS[type(labeler)](labeler, evidence)
