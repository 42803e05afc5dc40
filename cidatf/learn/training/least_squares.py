"""Sets a classifier on a frozen backbone by ridge regression. A short stage then refines its head.

With thousands of features and hundreds of images, gradient steps alone learn the images by heart,
and end several points below this fit.
"""

import numpy as np
from sklearn.linear_model import Ridge

from cidatf.model.classifier import Classifier
from cidatf.model.networks.encoders import ADAPTER
from cidatf.recipes import LEAST_SQUARES, Training

# Features, their classes, and how many labeled images each is worth.
Weighted = tuple[np.ndarray, np.ndarray, np.ndarray]


def is_solvable(classifier: Classifier) -> bool:
    architecture = classifier.architecture
    is_plain = architecture.encoder == ADAPTER and not any(s.gated for s in architecture.levels)
    return is_plain and classifier.space.cached_backbone is not None


def solve(
    classifier: Classifier,
    parts: list[Weighted],
    parent: Classifier | None = None,
    least: float | None = None,
) -> None:
    """The head must be linear, and the encoder is frozen afterwards.

    All classes weigh the same or, with `least`, each weighs at least so many labels. The penalty
    pulls towards the `parent`, which knows what the examples leave open.
    """
    features = np.concatenate([part[0] for part in parts], dtype=np.float32)
    labels, weights = (np.concatenate([part[n] for part in parts]) for n in (1, 2))
    totals, count = np.bincount(labels, weights), len(classifier.class_names) + 1
    goals = totals[totals > 0].mean() if least is None else np.maximum(totals, least)[labels]
    weights = (weights / totals[labels] * goals).astype(np.float32)
    wanted, kernel = np.eye(count, dtype=np.float32)[labels], np.zeros((features.shape[1], count))
    if parent:
        prior = LEAST_SQUARES.kept * _slopes(parent) / _usual_lead(len(parent.class_names) + 1)
        kernel[:, : prior.shape[1]] = prior
    spread = max(np.var(part[0], axis=0, dtype=np.float32).sum() for part in parts if len(part[0]))
    ridge = Ridge(LEAST_SQUARES.penalty * float(spread) + 1e-6, solver="cholesky")
    ridge.fit(features, wanted - features @ kernel.astype(np.float32), weights)
    kernel = (kernel + ridge.coef_.T).astype(np.float32)
    scores = features @ kernel + ridge.intercept_
    own = np.average(scores[np.arange(len(labels)), labels], weights=weights)
    scale = _usual_lead(count) / max(own - (1 - own) / (count - 1), LEAST_SQUARES.least_lead)
    assign_linear(classifier, features, scale * kernel, scale * ridge.intercept_)


def _usual_lead(outputs: int) -> float:
    """Of the right logit, in a network that was trained on smoothed labels."""
    return float(np.log(outputs * (1 - Training.smoothing) / Training.smoothing + 1))


def _slopes(classifier: Classifier) -> np.ndarray:
    """(D, classes) the linear part of its map from features to centred logits."""
    weights, norm = classifier.weights(), classifier.encoder.get_layer("features_norm")
    steps = np.vstack([np.zeros(classifier.width), np.eye(classifier.width)]) + norm.beta.numpy()
    logits = classifier.head(steps).numpy()[:, :-1]
    logits -= logits.mean(axis=1, keepdims=True)
    gains = norm.gamma.numpy() / np.sqrt(norm.moving_variance.numpy() + norm.epsilon)
    return weights["features.kernel"] * gains @ (logits[1:] - logits[0])


def assign_linear(
    classifier: Classifier, features: np.ndarray, kernel: np.ndarray, bias: np.ndarray
) -> None:
    """Factors a map to logits into the adapter and the head. Spare outputs of the adapter stay."""
    dense, norm = map(classifier.encoder.get_layer, ("features", "features_norm"))
    middle, adapter = features.mean(axis=0), dense.kernel.numpy()
    logits = (features - middle) @ kernel
    axes = np.linalg.eigh(logits.T @ logits)[1][:, ::-1][:, : classifier.width]
    # Under BatchNorm, so short a column learns as fast as all of a trained adapter's do together.
    lengths = np.linalg.norm(kernel @ axes, axis=0) * classifier.width**0.5 + 1e-9
    adapter[:, : axes.shape[1]] = kernel @ axes / lengths
    variance = np.var(features @ adapter, axis=0)
    dense.kernel.assign(adapter)
    norm.set_weights([np.ones_like(variance), np.zeros_like(variance), middle @ adapter, variance])
    dense.trainable = norm.trainable = False
    head = np.zeros((classifier.width + 1, len(bias)), np.float32)
    head[: axes.shape[1]] = (axes * lengths * np.sqrt(variance + norm.epsilon)[: axes.shape[1]]).T
    head[-1] = middle @ kernel + bias
    weights, start = classifier.weights(), 0
    for depth, level in enumerate(classifier.architecture.levels):
        own = head[:, [*range(start, start := start + level.classes), -1]]
        weights |= {f"level{depth}_out.kernel": own[:-1], f"level{depth}_out.bias": own[-1]}
    classifier.assign(weights)
