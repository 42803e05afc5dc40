"""Features from several depths of a backbone.

A last layer is trained to forget texture, which is what tells two cells or two defects apart.
So its vector is followed by the mean and the deviation, over positions, of earlier layers.
"""

import dataclasses
import hashlib
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops
from scipy.special import softmax

from cidatf.recipes import DEPTHS

_LARGEST_FLOAT16 = 65504


def earlier_outputs(network: keras.Model) -> list[Any]:
    """Evenly spaced stages before the last. A plain network's stages end where maps shrink."""
    stages = list(getattr(network, "pyramid_outputs", {}).values())
    if not stages:
        layers = (s for s in network.layers[1:] if not isinstance(s, keras.layers.ZeroPadding2D))
        maps = (layer._inbound_nodes[-1].output_tensors[0] for layer in layers)
        stages = list({m.shape[1:3]: m for m in maps if len(m.shape) == 4}.values())
    step = max(len(stages) // DEPTHS.most, 1)
    return stages[::-1][step::step][: DEPTHS.most][::-1]


def pooled_statistics(output: Any) -> list[Any]:
    """The (N, channels) mean and deviation of a map or of tokens."""
    values, axes = ops.cast(output, "float32"), tuple(range(1, len(output.shape) - 1))
    if len(output.shape) == 3:
        # A few tokens are a hundred times as long as the rest.
        values = keras.layers.LayerNormalization(epsilon=1e-6, center=False, scale=False)(values)
    statistics = ops.mean(values, axis=axes), ops.std(values, axis=axes)
    return [ops.clip(each, -_LARGEST_FLOAT16, _LARGEST_FLOAT16) for each in statistics]


@dataclasses.dataclass(frozen=True, eq=False)
class DepthWeights:
    """Standardises and weighs the features of earlier depths, and leaves the last layer's alone.

    Attributes:
        centre, factor: (D,). Features become (features - centre) * factor.
    """

    centre: np.ndarray
    factor: np.ndarray

    @classmethod
    def neutral(cls, width: int) -> "DepthWeights":
        return cls(np.zeros(width, np.float32), np.ones(width, np.float32))

    @classmethod
    def fit(
        cls, blocks: Sequence[int], domain: np.ndarray, labeled: np.ndarray, labels: np.ndarray
    ) -> "DepthWeights":
        """Standardises on a domain's features. The labeled ones decide the weights."""
        last, values = blocks[0], domain.astype(np.float32)
        centre, variances = values.mean(axis=0), values.var(axis=0)
        # What varies by less than float16 resolves is noise.
        variances += np.square(np.finfo(np.float16).eps * centre) + 1e-12
        factors = [
            ((block + DEPTHS.variance_floor * block.mean()) * len(block) * len(blocks[1:])) ** -0.5
            for block in np.split(variances, np.cumsum(blocks)[:-1])[1:]
        ]
        factor = np.concatenate(factors) * variances[:last].sum() ** 0.5
        centred = labeled.astype(np.float32) - centre
        share = earlier_share(centred[:, :last], centred[:, last:] * factor, labels)
        centre[:last] = 0
        factor = np.append(np.ones(last), factor * (share / (1 - share)) ** 0.5)
        return cls(centre, factor.astype(np.float32))

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return ((features - self.centre) * self.factor).astype(features.dtype)

    def in_graph(self, features: Any) -> Any:
        return ops.multiply(ops.subtract(features, self.centre), self.factor)

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.centre.tobytes() + self.factor.tobytes()).hexdigest()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, DepthWeights) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)


def earlier_share(last: np.ndarray, earlier: np.ndarray, labels: np.ndarray) -> float:
    """The share of the variance that goes to earlier depths. Both parts come centred, and as large.

    Each share is tried by a ridge regression on a few labels a class, as an upgrade has them:
    with many, any share does about as well. Shares count by their error on the other labels.
    """
    shares, rng = np.array(DEPTHS.shares), np.random.default_rng(0)
    classes = rng.permutation(np.flatnonzero(np.bincount(labels) > DEPTHS.trial_labels))
    classes = classes[: DEPTHS.most_classes]
    if len(classes) < 2:
        return float(shares.mean())
    most = DEPTHS.most_images // len(classes)
    members = [rng.permutation(np.flatnonzero(labels == c))[:most] for c in classes]
    rows, sizes = np.concatenate(members), np.array([len(each) for each in members])
    truth, starts = np.arange(len(classes)).repeat(sizes), np.cumsum(sizes) - sizes
    own, other = (part[rows] @ part[rows].T for part in (last, earlier))
    kernels = own + shares[:, None, None].astype(np.float32) * (other - own)
    kernels /= own.diagonal().mean() + 1e-12
    errors = np.zeros(len(shares))
    for _ in range(DEPTHS.trials):
        picks = [rng.choice(size, DEPTHS.trial_labels, replace=False) for size in sizes]
        taught = (starts[:, None] + picks).ravel()
        gram = kernels[:, taught][:, :, taught] + DEPTHS.ridge_penalty * np.eye(len(taught))
        scores = kernels[:, :, taught] @ np.linalg.solve(gram, np.eye(len(sizes))[truth[taught]])
        weights = 1 / (sizes - DEPTHS.trial_labels)[truth]
        weights[taught] = 0
        errors += np.average(scores.argmax(axis=2) != truth, axis=1, weights=weights)
    errors = errors / DEPTHS.trials + DEPTHS.negligible_error
    return float(softmax(-errors / errors.min() / DEPTHS.tolerance) @ shares)
