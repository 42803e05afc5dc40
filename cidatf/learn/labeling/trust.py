"""How far to trust each of the labeller's terms, from 0 to 1, by the source and the labels."""

import dataclasses

import numpy as np

from cidatf.learn.labeling.evidence import Evidence
from cidatf.learn.labeling.graph import unit
from cidatf.learn.labeling.names import name_weights
from cidatf.learn.labeling.shift import unexplained
from cidatf.recipes import MixtureLabeler

_DRAWS = 2000
# Turns a ratio or an accuracy into a trust that is near 0 or 1, unless the case is a close one.
_STEEPNESS = 4


@dataclasses.dataclass(frozen=True)
class Trust:
    """What is estimated before any image is labelled.

    Attributes:
        names: (classes,) in each class's name.
        apart: That earlier classes lay far apart.
        clusters: That classes are clusters: they were in earlier domains, or good names part them.
        answered: (known classes,) their shares among the parent's answers.
        near: That the domain is so near an earlier one that those shares are its own.
    """

    names: np.ndarray
    apart: float
    clusters: float
    answered: np.ndarray
    near: float

    @classmethod
    def of(cls, labeler: MixtureLabeler, evidence: Evidence) -> "Trust":
        names = np.zeros(evidence.num_classes) if evidence.texts is None else name_weights(evidence)
        separable = separability(evidence)
        clusters = 1 - (1 - separable) * (1 - float(names.mean()) ** _STEEPNESS)
        return cls(names, separable**_STEEPNESS, clusters, *answered_shares(labeler, evidence))


def separability(evidence: Evidence) -> float:
    """Of earlier domains: how much better than chance one image of each class labels the others.

    It is near 1 for things, and low for cells under one stain, whose clusters follow the light.
    """
    class_means, class_axes = evidence.class_means, evidence.class_axes
    assert class_means is not None and class_axes is not None
    count, rng = len(class_means), np.random.default_rng(0)
    each = max(_DRAWS // count // 2, 1)
    amounts = rng.standard_normal((count, 2 * each, class_axes.shape[1]), np.float32)
    samples = unit((class_means - class_means.mean(axis=0))[:, None] + amounts @ class_axes)
    shots, others = np.split(samples.transpose(1, 0, 2), 2)
    right = np.mean((others @ shots.transpose(0, 2, 1)).argmax(axis=2) == np.arange(count))
    return max(float(right * count - 1) / (count - 1), 0)


def answered_shares(labeler: MixtureLabeler, evidence: Evidence) -> tuple[np.ndarray, float]:
    """(known classes,) their shares among the parent's answers, and whether to believe those.

    A far shift makes a parent give all images one class, just as a lopsided domain does. So the
    move of the mean that uneven shares imply must not be small against the shift.
    """
    means, probabilities = evidence.class_means, evidence.probabilities
    assert means is not None and probabilities is not None
    shares = np.bincount(probabilities.argmax(axis=1), minlength=len(means)) / len(probabilities)
    move = (shares - 1 / len(means)) @ means
    shift = unexplained(evidence.features.mean(axis=0, dtype=np.float32), means)
    ratio = np.linalg.norm(shift) / (labeler.half_shift * np.linalg.norm(move) + 1e-9)
    return shares, float(1 / (1 + ratio**_STEEPNESS))


def constancy(
    labeler: MixtureLabeler, evidence: Evidence, points: np.ndarray, anchors: np.ndarray
) -> np.ndarray:
    """(known classes,) whether each looks as it did, by how far its shots lie along its past mean.

    One plant's inclusions may be another's scratches, and only a label can tell.
    """
    given = evidence.given[:, : len(anchors)]
    along = np.sum(given.T @ points[evidence.shot_rows] * anchors, axis=1)
    along /= np.square(anchors).sum(axis=1) + 1e-9
    return np.clip((along / labeler.usual_fading + 1) / (given.sum(axis=0) + 1), 0, 1)
