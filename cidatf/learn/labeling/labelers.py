"""The one way to ask for pseudo-labels. A labeller is its constants, and a function here."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from cidatf.learn.labeling.evidence import Evidence, PseudoLabels
from cidatf.learn.labeling.graph_labels import spread_labels
from cidatf.learn.labeling.mixture import mixture_labels
from cidatf.learn.labeling.splits import with_splits
from cidatf.recipes import (
    LEFT_OUT_FOLDS,
    GraphLabeler,
    Labeler,
    MixtureLabeler,
    NearestGuideLabeler,
)


def _nearest_guide(labeler: NearestGuideLabeler, evidence: Evidence) -> PseudoLabels:
    """The guides are the class means, of which there is one for every class."""
    distances = cdist(evidence.features, evidence.class_means)
    distances[evidence.shot_rows, evidence.shot_labels] = -1
    return PseudoLabels.of_scores(-distances)


LABELERS: dict[type, Callable[[Any, Evidence], PseudoLabels]] = {
    GraphLabeler: spread_labels,
    MixtureLabeler: mixture_labels,
    NearestGuideLabeler: _nearest_guide,
}


def pseudo_label(labeler: Labeler, evidence: Evidence) -> PseudoLabels:
    return with_splits(LABELERS[type(labeler)](labeler, evidence), evidence)


def left_out_labels(labeler: Labeler, evidence: Evidence) -> tuple[np.ndarray, np.ndarray] | None:
    """Cross-validation: the positions of some shots, and the class that each gets when hidden.

    None without shots of known classes, since only those can show a loss.
    """
    assert evidence.probabilities is not None
    labels = evidence.shot_labels
    can_hide = labels < evidence.probabilities.shape[1]
    if not can_hide.any():
        return None
    # A network that has seen the shots of a new class would give them away.
    if evidence.new_probabilities is None:
        can_hide |= np.bincount(labels)[labels] > 1
    picks = np.flatnonzero(can_hide)
    picks = picks[np.argsort(labels[picks], kind="stable")]
    given = np.zeros(len(labels), np.int32)
    for fold in range(min(LEFT_OUT_FOLDS, len(picks))):
        hidden = picks[fold::LEFT_OUT_FOLDS]
        rows, rest = (np.delete(values, hidden) for values in (evidence.shot_rows, labels))
        pseudo = pseudo_label(
            labeler, dataclasses.replace(evidence, shot_rows=rows, shot_labels=rest)
        )
        given[hidden] = pseudo.labels[evidence.shot_rows[hidden]]
    return picks, given[picks]
