"""Plain classifiers on a frozen backbone's features, which any adaptation should beat."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.linear_model import RidgeCV

from cidatf.learn.adaptation.target import Target
from cidatf.learn.cida.upgrade import Upgraded
from cidatf.learn.labeling.graph import unit
from cidatf.learn.labeling.shift import variance_ratios
from cidatf.learn.training.least_squares import assign_linear
from cidatf.learn.training.stages import Session
from cidatf.model.classifier import Classifier
from cidatf.model.model import Model
from cidatf.model.networks.encoders import ADAPTER
from cidatf.model.networks.heads import Level
from cidatf.model.prototypes import Prototypes
from cidatf.model.replay import ReplayGaussians
from cidatf.recipes import LINEAR_SHARPNESS, NAMES, RIDGE_PENALTIES, Recipe

# A (width, classes) kernel and a bias.
Layer = tuple[np.ndarray, np.ndarray]


def _standardised(
    parent: Model, target: Target
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Examples, their labels and weights, and the (D,) factors of the target's centred features.

    Each domain is centred, and the target gets the earlier spread of each feature. A class is its
    shots, or else its earlier Gaussians. The examples have a mean length of about one.
    """
    past, labels, weights = parent.memory.replay.points()
    past = past - np.average(past, axis=0, weights=weights).astype(np.float32)
    features = target.images - target.images.mean(axis=0, dtype=np.float32)
    then, now = np.average(past**2, axis=0, weights=weights), features.var(axis=0)
    size = then.sum() ** 0.5 + 1e-9
    factors = variance_ratios(then, now) ** 0.5
    factors /= np.linalg.norm(features * factors, axis=1).mean() + 1e-9
    unshown, given = ~np.isin(labels, target.shot_labels), target.shot_labels
    return (
        np.vstack([past[unshown] / size, features[target.shot_rows] * factors]),
        np.append(labels[unshown], given),
        np.append(weights[unshown], 1 / np.bincount(given)[given]),
        factors,
    )


def _on_examples(fit: Callable[[np.ndarray, np.ndarray, np.ndarray], Layer]) -> "Fit":
    def layer(parent: Model, target: Target) -> Layer:
        points, labels, weights, factors = _standardised(parent, target)
        wanted = np.eye(len(parent.class_names) + len(target.new_classes))[labels]
        kernel, bias = fit(points, wanted, weights / weights.max())
        kernel = LINEAR_SHARPNESS * factors[:, None] * kernel
        return kernel, LINEAR_SHARPNESS * bias - target.images.mean(0, np.float32) @ kernel

    return layer


def _nearest_mean(points: np.ndarray, wanted: np.ndarray, weights: np.ndarray) -> Layer:
    return unit((wanted.T * weights) @ points).T, np.zeros(wanted.shape[1])


def _ridge(points: np.ndarray, wanted: np.ndarray, weights: np.ndarray) -> Layer:
    """Its penalty is the one with the least leave-one-out error."""
    ridge = RidgeCV(RIDGE_PENALTIES).fit(points, wanted, weights)
    return ridge.coef_.T, ridge.intercept_


def _names(parent: Model, target: Target) -> Layer:
    """The class whose name is likest, with no use of any other image."""
    assert target.texts is not None
    count, width = target.texts.shape
    kernel = np.pad(target.texts.T, [(0, target.images.shape[1] - width), (0, 0)])
    return kernel * NAMES.scale / width**0.5, np.zeros(count)


Fit = Callable[[Model, Target], Layer]
FITS: dict[str, Fit] = {
    "nearest_mean": _on_examples(_nearest_mean),
    "ridge": _on_examples(_ridge),
    "names": _names,
}


def upgrade(
    name: str, parent: Model, target: Target, recipe: Recipe[Any], session: Session
) -> Upgraded:
    features = target.images.astype(np.float32)
    names = (*parent.class_names, *target.new_classes)
    kernel, bias = FITS[name](parent, target)
    architecture = dataclasses.replace(
        parent.classifier.architecture,
        class_names=names,
        encoder=ADAPTER,
        levels=(Level(len(names)),),
    )
    classifier = Classifier(architecture)
    assign_linear(classifier, features, np.pad(kernel, [(0, 0), (0, 1)]), np.append(bias, 0))
    labels = classifier.labels(target.images)
    labels[target.shot_rows] = target.shot_labels
    is_shot, rng = np.isin(np.arange(len(labels)), target.shot_rows), session.rng(name)
    replay = parent.memory.replay.updated(
        ReplayGaussians.of_domain(target.images, labels, is_shot, rng)
    )
    prototypes = Prototypes.of(classifier, *replay.sample(len(labels) + 10 * len(names), rng))
    return Upgraded(Model.calibrated(classifier, prototypes, replay, target.images))
