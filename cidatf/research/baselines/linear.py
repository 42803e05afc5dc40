"""Plain classifiers on a frozen backbone's features, which any adaptation should beat."""

import dataclasses
from typing import Any

import numpy as np
from sklearn.linear_model import Ridge

from cidatf.learn.adaptation.target import Target
from cidatf.learn.cida.upgrade import Upgraded
from cidatf.learn.labeling.graph import unit
from cidatf.learn.training.stages import Session
from cidatf.model.classifier import Classifier
from cidatf.model.model import Model
from cidatf.model.networks.heads import Level
from cidatf.model.prototypes import Prototypes
from cidatf.model.replay import ReplayGaussians
from cidatf.recipes import LINEAR_SHARPNESS, NAMES, RIDGE_PENALTY, Recipe

# A (width, classes) kernel and a bias, for centred features of length one.
Layer = tuple[np.ndarray, np.ndarray]


def _nearest_mean(parent: Model, target: Target, points: np.ndarray) -> Layer:
    """A class is the mean of its shots, or else its earlier mean. Each domain is centred."""
    known = parent.memory.replay.class_means()
    means = np.pad(known - known.mean(axis=0), [(0, len(target.new_classes)), (0, 0)])
    for label in np.unique(target.shot_labels):
        means[label] = points[target.shot_rows[target.shot_labels == label]].mean(axis=0)
    return unit(means).T, np.zeros(len(means))


def _ridge(parent: Model, target: Target, points: np.ndarray) -> Layer:
    """On the shots alone."""
    wanted = np.eye(len(parent.class_names) + len(target.new_classes))[target.shot_labels]
    ridge = Ridge(RIDGE_PENALTY).fit(points[target.shot_rows], wanted)
    return ridge.coef_.T, ridge.intercept_


def _names(parent: Model, target: Target, points: np.ndarray) -> Layer:
    """The class whose name is likest, with no use of any other image."""
    assert target.texts is not None
    kernel = np.pad(target.texts.T, [(0, points.shape[1] - target.texts.shape[1]), (0, 0)])
    return kernel * NAMES.scale / LINEAR_SHARPNESS, np.zeros(len(target.texts))


FITS = {"nearest_mean": _nearest_mean, "ridge": _ridge, "names": _names}


def upgrade(
    name: str, parent: Model, target: Target, recipe: Recipe[Any], session: Session
) -> Upgraded:
    features = target.images.astype(np.float32)
    middle = features.mean(axis=0) * (name != "names")
    names = (*parent.class_names, *target.new_classes)
    kernel, bias = FITS[name](parent, target, unit(features - middle))
    architecture = dataclasses.replace(
        parent.classifier.architecture,
        class_names=names,
        encoder="centred",
        levels=(Level(len(names)),),
    )
    classifier = Classifier(architecture).assign(
        {
            "centre.kernel": np.eye(len(middle)),
            "centre.bias": -middle,
            "level0_out.kernel": LINEAR_SHARPNESS * np.pad(kernel, [(0, 0), (0, 1)]),
            "level0_out.bias": LINEAR_SHARPNESS * np.append(bias, -1),
        }
    )
    labels = classifier.labels(target.images)
    labels[target.shot_rows] = target.shot_labels
    is_shot, rng = np.isin(np.arange(len(labels)), target.shot_rows), session.rng(name)
    replay = parent.memory.replay.updated(
        ReplayGaussians.of_domain(target.images, labels, is_shot, rng)
    )
    prototypes = Prototypes.of(classifier, *replay.sample(len(labels) + 10 * len(names), rng))
    return Upgraded(Model.calibrated(classifier, prototypes, replay, target.images))
