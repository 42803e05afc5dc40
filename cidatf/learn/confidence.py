"""How sure a model may be, and which given labels it doubts. Neighbours tell both."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import scipy.optimize
from scipy.special import softmax

from cidatf.data.domain import Labeled
from cidatf.features.forward import apply
from cidatf.learn.labeling.graph import embed, nearest, neighbour_count
from cidatf.model.classifier import Classifier
from cidatf.model.model import Model
from cidatf.recipes import CALIBRATION


@dataclasses.dataclass(frozen=True)
class Neighbourhoods:
    """A model's (N, classes) probabilities, the (N,) classes given, and (N, K) neighbours.

    Neighbours are those of the (N, D) features of its trunk.
    """

    probabilities: np.ndarray
    labels: np.ndarray
    near: np.ndarray
    features: np.ndarray

    @classmethod
    def of(cls, classifier: Classifier, images: np.ndarray) -> "Neighbourhoods":
        probabilities = classifier.probabilities(images)
        count = neighbour_count(len(images), len(classifier.class_names))
        features = apply(classifier.trunk, images)
        near, _ = nearest(embed(features), count)
        return cls(probabilities, probabilities.argmax(axis=1), near, features)

    def relabeled(self, labels: np.ndarray) -> "Neighbourhoods":
        return dataclasses.replace(self, labels=labels)

    def dissent(self, rows: np.ndarray | slice, labels: np.ndarray) -> np.ndarray:
        """The share of each image's neighbours that have another class than this one."""
        return np.mean(self.labels[self.near[rows]] != labels[:, None], axis=1)

    def as_if_unseen(self, classifier: Classifier) -> np.ndarray:
        """Probabilities as new images would get. A network is surer of those it was trained on.

        So each row is mirrored at its neighbours' mean, where it is as typical and was never seen.
        """
        mirrored = 2 * self.features[self.near].mean(axis=1) - self.features
        return softmax(classifier.logits_of_trunk(mirrored), axis=1)

    def error(
        self, left_out: tuple[np.ndarray, np.ndarray, np.ndarray] | None, doubt: float = 0
    ) -> float:
        """The model's likely error rate, which grows with its neighbours' dissent.

        By how much is learnt from `left_out`: the rows of shots, their labels, and the classes
        that they got while those were hidden. So it holds even if the hardest were labeled.
        Neighbours may share their errors, so the labeller's `doubt` stands until shots refute it.
        """
        factor, worth = 1.0, CALIBRATION.prior_worth
        if left_out:
            rows, labels, given = left_out
            errors = CALIBRATION.errors_a_miss * np.sum(labels != given)
            factor = (worth + errors) / (worth + self.dissent(rows, given).sum())
            doubt = min(doubt, (worth * doubt + errors) / (worth + len(rows)))
        return max(factor * float(self.dissent(slice(None), self.labels).mean()), doubt)

    def disputed(self, shots: Labeled, parents: np.ndarray) -> np.ndarray:
        """Which (rows, labels) the parent's class and nearly all neighbours speak against."""
        rows, labels = shots
        if self.near.shape[1] < CALIBRATION.fewest_witnesses:
            return np.zeros(len(rows), bool)
        return (parents != labels) & (self.dissent(rows, parents) <= CALIBRATION.most_dissent)


def calibrated(model: Model, probabilities: np.ndarray, error: float) -> Model:
    """With the temperature at which its mean confidence on these images fits that error rate."""
    if any(level.gated for level in model.classifier.architecture.levels):
        return model
    logits, span = np.log(probabilities + 1e-30), np.log(CALIBRATION.temperatures)

    def misfit(log_temperature: float) -> float:
        return abs(softmax(logits / np.exp(log_temperature), axis=1).max(axis=1).mean() - 1 + error)

    best = scipy.optimize.minimize_scalar(misfit, bounds=span, method="bounded").x
    return model.at_temperature(round(float(np.exp(best)), 3))


def calibrated_by_labels(model: Model, unseen: Labeled) -> Model:
    images, labels = unseen
    probabilities = model.classifier.probabilities(images)
    errors = np.sum(probabilities.argmax(axis=1) != labels)
    return calibrated(model, probabilities, (errors + 0.5) / (len(labels) + 1))


def calibrated_by_audits(model: Model, exams: Sequence[Labeled]) -> Model:
    """Its confidence on each domain's exam stands until audited labels correct it.

    An image that no audit has labeled has the label -1.
    """
    parts = [model.classifier.probabilities(images) for images, _ in exams]
    errors, worth = [], CALIBRATION.unaudited_worth
    for probabilities, (_, labels) in zip(parts, exams, strict=True):
        believed = 1 - np.max(model.predictor.tempered(probabilities), axis=1).mean()
        wrong = (probabilities.argmax(axis=1) != labels)[labels >= 0]
        errors.append((worth * believed + wrong.sum()) / (worth + len(wrong)))
    error = float(np.average(errors, weights=[*map(len, parts)]))
    return calibrated(model, np.concatenate(parts), error)
