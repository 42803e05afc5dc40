"""What can be measured of an adaptation without the new domain's labels."""

import dataclasses

import numpy as np
import tensorflow as tf

from cidatf.data.augmentation import Augmentation, polarity_differs
from cidatf.data.domain import Labeled
from cidatf.data.photos import loaded
from cidatf.networks.classifier import Classifier
from cidatf.networks.model import Model
from cidatf.networks.sketches import Sketches
from cidatf.training.feature_labels import unit
from cidatf.training.graph import embed, nearest, neighbour_count

_SAMPLE = 2000
_VIEWS = 500
# With fewer images a class, neighbours are of other classes even when all is well.
_FEWEST_A_CLASS = 4
_FEWEST_SHOTS = 3


@dataclasses.dataclass(frozen=True)
class Step:
    """One adaptation.

    Attributes:
        parent: The model before it.
        before: The classifier that first faced the new domain; for F2L, a specialist.
        served: The classifier that will be deployed.
        images: The new domain's, or none where only shots were given.
        earlier: Labeled stand-ins for earlier domains, if the method means to keep those.
    """

    parent: Model
    before: Classifier
    served: Classifier
    images: np.ndarray
    augmentation: Augmentation
    earlier: Labeled | None = None
    shots: Labeled | None = None


def measure(step: Step, rng: np.random.Generator) -> dict[str, float]:
    """The values of those `verdict.CHECKS` that apply. Higher is always better."""
    values = {}
    if step.earlier and len(step.earlier[1]):
        old, new = (_accuracy(c, step.earlier) for c in (step.parent.classifier, step.served))
        values["kept"] = min(1.0, new / max(old, 1e-9))
    if step.shots and len(step.shots[1]):
        right = _accuracy(step.served, step.shots)
        # One atypical shot is misread now and then in good runs too.
        values["shots"] = max(right, 0.9) if (1 - right) * len(step.shots[1]) < 1.5 else right
    num_known, num_classes = len(step.before.class_names), len(step.served.class_names)
    images = step.images[rng.permutation(len(step.images))[: max(_SAMPLE, 20 * num_classes)]]
    if len(images) < _FEWEST_A_CLASS * num_classes:
        return values
    labels, earlier = (c.probabilities(images).argmax(axis=1) for c in (step.served, step.before))
    sizes = np.bincount(labels, minlength=num_classes)
    values["spread"] = min(1.0, _variety(labels) / _variety(earlier))
    if num_classes > num_known:
        values["filled"] = float(np.mean(sizes[num_known:] > 1))
    if step.augmentation.names:
        parts = np.array_split(images[:_VIEWS], -(-_VIEWS // 16) if images.dtype == object else 1)
        views = (
            step.augmentation(loaded(part), tf.constant([0, 0])) for part in parts if len(part)
        )
        beliefs = np.concatenate([step.served.probabilities(view.numpy()) for view in views])
        values["views"] = _agreement(labels[:_VIEWS], beliefs.argmax(axis=1))
    raw, sketches = step.parent.classifier.raw(images), step.parent.sketches
    known = labels < num_known
    inverted = raw.ndim == 4 and len(sketches) > 0 and polarity_differs(sketches.means, raw)
    if len(sketches) and known.any():
        name = "shapes" if raw.ndim == 4 else "resemblance"
        values[name] = _resemblance(raw[known], labels[known], sketches, inverted)
    if inverted:
        # Where light and dark are swapped, pixels and the parent say nothing about classes.
        return values
    points = embed(raw.reshape(len(raw), -1).astype(np.float32))
    near, _ = nearest(points, min(3, neighbour_count(len(raw), num_classes)))
    values["neighbours"] = _agreement(labels.repeat(near.shape[1]), labels[near.ravel()])
    if known.any():
        values["recognised"] = float(np.mean(earlier[known] == labels[known]))
    # A network from scratch has learnt too little of the world to find a new class strange.
    if step.shots and known.any() and step.served.architecture.backbone:
        shots = step.shots[0][step.shots[1] >= num_known]
        if len(shots) >= _FEWEST_SHOTS:
            values["novel"] = _stranger_than(step.parent.classifier, shots, images[known])
    return values


def _stranger_than(parent: Classifier, shots: np.ndarray, known: np.ndarray) -> float:
    """The chance that a shot has a higher unknown score than an image of a known class."""
    assert parent.novelty is not None
    first, second = (
        parent.novelty(parent.describe(images)[1]).numpy() for images in (shots, known)
    )
    return float(np.mean(first[:, None] > second))


def _accuracy(classifier: Classifier, labeled: Labeled) -> float:
    images, labels = (part[:: -(-len(part) // _SAMPLE)] for part in labeled)
    return float(np.mean(classifier.probabilities(images).argmax(axis=1) == labels))


def _variety(labels: np.ndarray) -> float:
    """The number of equally large classes that would be as varied."""
    return float(len(labels) ** 2 / np.sum(np.bincount(labels) ** 2))


def _agreement(first: np.ndarray, second: np.ndarray) -> float:
    """Cohen's kappa, less harsh where one class rightly holds nearly all images."""
    width = max(first.max(), second.max()) + 1
    pairs = np.bincount(first, minlength=width) @ np.bincount(second, minlength=width)
    chance = min(float(pairs) / len(first) ** 2, 0.5)
    return float((np.mean(first == second) - chance) / (1 - chance))


def _resemblance(raw: np.ndarray, labels: np.ndarray, sketches: Sketches, by_edges: bool) -> float:
    """How well each class's mean correlates with its best sketch, averaged over the images.

    It is 0 where the sketches of other classes do as well, so that it suits any kind of features.
    """

    def described(rows: np.ndarray) -> np.ndarray:
        rows = rows.astype(np.float32)
        if by_edges:
            rows = np.hypot(*np.gradient(rows, axis=(1, 2)))
        rows = rows.reshape(len(rows), -1)
        return rows - rows.mean(axis=1, keepdims=True)

    points, stored = described(raw), unit(described(sketches.means))
    values, weights = [], []
    for label in np.intersect1d(labels, sketches.labels):
        best = np.full(sketches.labels.max() + 1, np.nan)
        np.fmax.at(best, sketches.labels, stored @ unit(points[labels == label].mean(axis=0)))
        others = np.delete(best, label)
        usual = max(0.0, float(np.nanmedian(others))) if np.isfinite(others).any() else 0.0
        values.append((best[label] - usual) / (1 - usual + 1e-6))
        weights.append(np.sum(labels == label))
    return float(np.average(values, weights=weights)) if values else 1.0
