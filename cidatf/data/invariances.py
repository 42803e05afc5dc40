"""What a small network may be taught to ignore: whatever its source's classes do not depend on."""

from collections.abc import Callable

import numpy as np
from keras import ops
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import cross_val_predict

from cidatf.data import contrast
from cidatf.data.augmentation import GREY
from cidatf.recipes import INVARIANCES

Features = Callable[[np.ndarray], np.ndarray]


def ignores_light(images: np.ndarray, labels: np.ndarray) -> bool:
    """Whether to normalise local contrast. A drawing on pure black or white has no light."""
    sample = images[:: -(-len(images) // INVARIANCES.most_images)]
    if np.isin(sample, (0, 255)).mean() > INVARIANCES.most_clipped:
        return False
    return _is_nearly_free(lambda pixels: _responses(contrast.normalised(pixels)), images, labels)


def free_augmentations(images: np.ndarray, labels: np.ndarray) -> tuple[str, ...]:
    """Those of the augmentations that would merge classes in some data, and do not here."""
    blind_to: dict[str, Features] = {
        "invert": lambda pixels: _responses(pixels) + _responses(255 - pixels),
        GREY: lambda pixels: _responses(pixels.mean(axis=3, keepdims=True)),
    }
    return tuple(name for name in blind_to if _is_nearly_free(blind_to[name], images, labels))


def _is_nearly_free(blind: Features, images: np.ndarray, labels: np.ndarray) -> bool:
    """Whether a linear classifier reads held-out images about as well by the `blind` features."""
    rows = np.random.default_rng(0).permutation(len(images))[: INVARIANCES.most_images]
    if len(rows) < INVARIANCES.fewest_images:
        return False
    images, labels, order = images[rows], labels[rows], np.arange(len(rows))
    folds = [(order[order % 3 != fold], order[order % 3 == fold]) for fold in range(3)]

    def error(features: np.ndarray) -> float:
        reader = RidgeClassifier(alpha=INVARIANCES.penalty * features.var(axis=0).sum() + 1e-6)
        return float(np.mean(cross_val_predict(reader, features, labels, cv=folds) != labels))

    return error(blind(images)) <= error(_responses(images)) + INVARIANCES.nearly_free


def _responses(images: np.ndarray) -> np.ndarray:
    """Of random filters, pooled on a grid. They stand in for a network that is not trained yet."""
    side, grid = INVARIANCES.filter_side, INVARIANCES.grid
    shape = side, side, images.shape[3], INVARIANCES.filters
    filters = np.random.default_rng(0).standard_normal(shape, np.float32)
    # The first few see brightness and colour. The others see edges alone.
    filters[..., grid:] -= filters[..., grid:].mean(axis=(0, 1))
    maps = ops.conv(images.astype(np.float32) / 128 - 1, filters, strides=2)
    cell = maps.shape[1] // grid
    pooled = [ops.average_pool(ops.relu(signed), cell).numpy() for signed in (maps, -maps)]
    return np.sqrt(np.concatenate(pooled, axis=3)).reshape(len(images), -1)
