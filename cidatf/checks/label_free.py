"""The checks of an adaptation, none of which needs a label of the new domain."""

import numpy as np
import tensorflow as tf

from cidatf.checks.check import Check, Observations, Reference, sampled_accuracy
from cidatf.data.augmentation import polarity_differs
from cidatf.data.photos import loaded
from cidatf.labeling.graph import embed, nearest, neighbour_count, unit
from cidatf.model.replay import ReplayGaussians

_VIEWS = 500
_FEWEST_SHOTS = 3


def _source(seen: Observations, reference: Reference) -> float | None:
    accuracy, chance = seen.held_out_accuracy, 1 / len(seen.model.class_names)
    return None if accuracy is None else (accuracy - chance) / (1 - chance)


def _kept(seen: Observations, reference: Reference) -> float | None:
    if not reference.earlier or not len(reference.earlier[1]):
        return None
    models = reference.parent, seen.model
    old, new = (sampled_accuracy(model.classifier, reference.earlier) for model in models)
    return min(1.0, new / max(old, 1e-9))


def _shots(seen: Observations, reference: Reference) -> float | None:
    if not seen.shots or not len(seen.shots[1]):
        return None
    right = sampled_accuracy(seen.model.classifier, seen.shots)
    # One atypical shot is misread now and then in good runs too.
    return max(right, 0.9) if (1 - right) * len(seen.shots[1]) < 1.5 else right


def _spread(seen: Observations, reference: Reference) -> float | None:
    if seen.images is None:
        return None
    return min(1.0, _variety(seen.labels) / _variety(reference.before.labels(seen.images)))


def _filled(seen: Observations, reference: Reference) -> float | None:
    num_known, num_classes = len(reference.before.class_names), len(seen.model.class_names)
    if seen.images is None or num_classes == num_known:
        return None
    return float(np.mean(np.bincount(seen.labels, minlength=num_classes)[num_known:] > 1))


def _views(seen: Observations, reference: Reference) -> float | None:
    if (images := seen.images) is None or not seen.augmentation.names:
        return None
    parts = np.array_split(images[:_VIEWS], -(-_VIEWS // 16) if images.dtype == object else 1)
    views = (seen.augmentation(loaded(part), tf.constant([0, 0])) for part in parts if len(part))
    labels = np.concatenate([seen.model.classifier.labels(view.numpy()) for view in views])
    return _agreement(seen.labels[:_VIEWS], labels)


def _is_inverted(seen: Observations, reference: Reference) -> bool:
    """Where light and dark are swapped, pixels and the parent say nothing about classes."""
    replay = reference.parent.replay
    of_pixels = not seen.model.space.pretrained and len(replay) > 0
    return of_pixels and seen.images is not None and polarity_differs(replay.means, seen.images)


def _of_known_classes(seen: Observations, reference: Reference) -> np.ndarray | None:
    """The rows that the model gives to the parent's classes, if there are any."""
    if seen.images is None:
        return None
    rows = np.flatnonzero(seen.labels < len(reference.before.class_names))
    return rows if len(rows) else None


def _likeness(seen: Observations, reference: Reference) -> float | None:
    parent, rows = reference.parent, _of_known_classes(seen, reference)
    if seen.images is None or rows is None or not len(parent.replay):
        return None
    plain = parent.classifier.embed(seen.images[rows])
    return _resemblance(plain, seen.labels[rows], parent.replay, _is_inverted(seen, reference))


def _neighbours(seen: Observations, reference: Reference) -> float | None:
    if seen.images is None or _is_inverted(seen, reference):
        return None
    plain = reference.parent.classifier.embed(seen.images)
    points = embed(plain.reshape(len(plain), -1).astype(np.float32))
    near, _ = nearest(points, min(3, neighbour_count(len(plain), len(seen.model.class_names))))
    return _agreement(seen.labels.repeat(near.shape[1]), seen.labels[near.ravel()])


def _recognised(seen: Observations, reference: Reference) -> float | None:
    rows = _of_known_classes(seen, reference)
    if seen.images is None or rows is None or _is_inverted(seen, reference):
        return None
    return float(np.mean(reference.before.labels(seen.images[rows]) == seen.labels[rows]))


def _novel(seen: Observations, reference: Reference) -> float | None:
    """The chance that a new shot has a higher unknown score than an image of a known class."""
    parent, rows = reference.parent, _of_known_classes(seen, reference)
    # A network from scratch has learnt too little of the world to find a new class strange.
    if seen.images is None or rows is None or not seen.shots or not parent.space.pretrained:
        return None
    shots = seen.shots[0][seen.shots[1] >= len(parent.class_names)]
    if len(shots) < _FEWEST_SHOTS:
        return None
    first, second = (parent.judge(images)[1] for images in (shots, seen.images[rows]))
    return float(np.mean(first[:, None] > second))


def _variety(labels: np.ndarray) -> float:
    """The number of equally large classes that would be as varied."""
    return float(len(labels) ** 2 / np.sum(np.bincount(labels) ** 2))


def _agreement(first: np.ndarray, second: np.ndarray) -> float:
    """Cohen's kappa, less harsh where one class rightly holds nearly all images."""
    width = max(first.max(), second.max()) + 1
    pairs = np.bincount(first, minlength=width) @ np.bincount(second, minlength=width)
    chance = min(float(pairs) / len(first) ** 2, 0.5)
    return float((np.mean(first == second) - chance) / (1 - chance))


def _resemblance(
    plain: np.ndarray, labels: np.ndarray, replay: ReplayGaussians, by_edges: bool
) -> float:
    """How well each class's mean correlates with its best Gaussian, averaged over the images.

    It is 0 where the Gaussians of other classes do as well, so that it suits any kind of features.
    """

    def described(rows: np.ndarray) -> np.ndarray:
        rows = rows.astype(np.float32)
        if by_edges:
            rows = np.hypot(*np.gradient(rows, axis=(1, 2)))
        rows = rows.reshape(len(rows), -1)
        return rows - rows.mean(axis=1, keepdims=True)

    points, stored = described(plain), unit(described(replay.means))
    values, weights = [], []
    for label in np.intersect1d(labels, replay.labels):
        best = np.full(replay.labels.max() + 1, np.nan)
        np.fmax.at(best, replay.labels, stored @ unit(points[labels == label].mean(axis=0)))
        others = np.delete(best, label)
        usual = max(0.0, float(np.nanmedian(others))) if np.isfinite(others).any() else 0.0
        values.append((best[label] - usual) / (1 - usual + 1e-6))
        weights.append(np.sum(labels == label))
    return float(np.average(values, weights=weights)) if values else 1.0


_CLOSER = "Adapt to a nearer domain first, or give shots of the known classes"
_MORE_SHOTS = "Give more shots, and typical ones"
_UNLIKE = "The images look like none of the known classes"
SOURCE = Check(
    "source",
    "Held-out source accuracy, above chance",
    _source,
    0.7,
    0.2,
    "The model reads its own source badly",
    "Check the source's labels, or give more images",
)
# These ask how far the domain is from the last, which does no harm where true labels are used.
OF_DISTANCE = (
    Check(
        "recognised",
        "Known classes that the parent also saw",
        _recognised,
        0.6,
        0.45,
        "The domain may be too far from the last, so that classes got wrong names",
        _CLOSER,
    ),
    Check(
        "resemblance",
        "Likeness of known classes to their past",
        lambda seen, reference: _likeness(seen, reference) if seen.model.space.pretrained else None,
        0.45,
        0.4,
        _UNLIKE,
        _CLOSER,
    ),
    # The same on pixels, which a mere change of framing lowers far more.
    Check(
        "shapes",
        "Likeness of known classes' pixels to their past",
        lambda seen, reference: None if seen.model.space.pretrained else _likeness(seen, reference),
        0.25,
        0.18,
        _UNLIKE,
        _CLOSER,
    ),
)
OF_TRAINING = (
    Check(
        "kept",
        "Accuracy kept on earlier domains",
        _kept,
        0.93,
        0.8,
        "Earlier domains have been forgotten",
        "Check that no shot of a new class shows a known one",
    ),
    Check(
        "shots",
        "Shots given their own class",
        _shots,
        0.95,
        0.85,
        "The model misreads its own shots",
        "Check their labels",
    ),
    Check(
        "spread",
        "Variety of classes, against the parent's",
        _spread,
        0.6,
        0.35,
        "Classes have collapsed into a few",
        _CLOSER,
    ),
    Check(
        "filled",
        "New classes with more than one image",
        _filled,
        0.8,
        0.3,
        "New classes found no members",
        _MORE_SHOTS,
    ),
    Check(
        "views",
        "Agreement with augmented views",
        _views,
        0.7,
        0.4,
        "Small changes to an image change its class",
        "Check that the target shows these classes",
    ),
    Check(
        "neighbours",
        "Agreement among neighbours",
        _neighbours,
        0.55,
        0.35,
        "Similar images get different classes",
        _MORE_SHOTS,
    ),
    Check(
        "novel",
        "New shots stranger than known images",
        _novel,
        0.72,
        0.62,
        "Shots of new classes look like known classes",
        "Check their labels",
    ),
)
CHECKS = {check.name: check for check in (SOURCE, *OF_TRAINING, *OF_DISTANCE)}
