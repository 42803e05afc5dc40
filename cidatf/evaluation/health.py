"""What can be measured of an adaptation without the new domain's labels."""

import dataclasses

import numpy as np
import tensorflow as tf

from cidatf.data.augmentation import Augmentation, polarity_differs
from cidatf.data.photos import loaded
from cidatf.networks.classifier import Classifier
from cidatf.networks.model import Model
from cidatf.training.graph import Graph, embed, neighbour_count

_SAMPLE = 2000
_VIEWS = 500
# With fewer images a class, neighbours are of other classes even when all is well.
_FEWEST_A_CLASS = 4

Labeled = tuple[np.ndarray, np.ndarray]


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
        values["shots"] = _accuracy(step.served, step.shots)
    num_known, num_classes = len(step.before.class_names), len(step.served.class_names)
    images = step.images[rng.permutation(len(step.images))[: max(_SAMPLE, 20 * num_classes)]]
    if len(images) < _FEWEST_A_CLASS * num_classes:
        return values
    labels, earlier = (c.probabilities(images).argmax(axis=1) for c in (step.served, step.before))
    sizes = np.bincount(labels, minlength=num_classes)
    values["spread"] = min(1.0, _variety(labels) / _variety(earlier))
    if num_classes > num_known:
        values["filled"] = float(np.mean(sizes[num_known:] > 1))
    raw = step.parent.classifier.raw(images).astype(np.float32)
    graph = Graph(embed(raw.reshape(len(raw), -1)), neighbour_count(len(raw), num_classes))
    if step.augmentation.names:
        parts = np.array_split(images[:_VIEWS], -(-_VIEWS // 16) if images.dtype == object else 1)
        views = (
            step.augmentation(loaded(part), tf.constant([0, 0])) for part in parts if len(part)
        )
        beliefs = np.concatenate([step.served.probabilities(view.numpy()) for view in views])
        values["views"] = _agreement(labels[:_VIEWS], beliefs.argmax(axis=1))
    sketches = step.parent.sketches
    if raw.ndim == 4 and len(sketches) and polarity_differs(sketches.means, raw):
        # Where light and dark are swapped, pixels and the parent say nothing about classes.
        return values
    near = graph.neighbours[:, :3]
    values["neighbours"] = _agreement(labels.repeat(near.shape[1]), labels[near.ravel()])
    known = labels < num_known
    values["recognised"] = float(np.mean(earlier[known] == labels[known])) if known.any() else 0.0
    if len(sketches):
        likeness = _likeness(raw, labels, num_classes, step.parent)
        own = likeness[np.arange(num_known), np.arange(num_known)]
        values["resemblance"] = float(own @ sizes[:num_known] / max(known.sum(), 1))
        if num_classes > num_known:
            rivals = likeness[num_known:] > np.maximum(own, values["resemblance"]) * 0.9
            values["novel"] = float(1 - rivals.any(axis=1).mean())
    if num_classes > num_known:
        values["apart"] = float(1 - graph.borders(labels, num_classes)[num_known:].max(1).mean())
    return values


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


def _likeness(raw: np.ndarray, labels: np.ndarray, num_classes: int, parent: Model) -> np.ndarray:
    """(classes, known classes): the best correlation of a class's mean with a known's sketches."""
    sketches = parent.sketches
    stored = sketches.means.reshape(len(sketches), -1).astype(np.float32)
    raw = raw.reshape(len(raw), -1)
    means = np.zeros((num_classes, raw.shape[1]), np.float32)
    for label in np.unique(labels):
        means[label] = raw[labels == label].mean(axis=0)
    means, stored = (
        tf.math.l2_normalize(rows - rows.mean(axis=1, keepdims=True), axis=1).numpy()
        for rows in (means, stored)
    )
    likeness = np.zeros((len(parent.classifier.class_names), num_classes), np.float32)
    np.maximum.at(likeness, sketches.labels, stored @ means.T)
    return likeness.T
