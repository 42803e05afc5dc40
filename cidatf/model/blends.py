"""Which images may be averaged, so that a stored mean of pixels is a picture of none of them."""

import numpy as np
from sklearn.metrics.pairwise import euclidean_distances

from cidatf.recipes import BLENDS


def copy_distance(pixels: np.ndarray) -> float:
    """Two of these images show one scene if their squared distance is below this."""
    flat = pixels[:: -(-len(pixels) // BLENDS.most_images)].astype(np.float32)
    flat = flat.reshape(len(flat), -1)
    between, within = flat.var(axis=0).sum(), flat.var(axis=1).mean() * flat.shape[1]
    # All images may be frames of one scene, so the contrast within each sets a scale too.
    return 2 * float(max(BLENDS.of_domain * between, BLENDS.of_contrast * within))


def blendable(pixels: np.ndarray, copy_distance: float) -> np.ndarray:
    """The rows of (N, D) pixels among which no scene weighs too much. There may be none."""
    is_copy = euclidean_distances(pixels, squared=True) <= copy_distance
    if is_copy.sum(axis=1).max() * BLENDS.fewest_scenes <= len(pixels):
        return np.arange(len(pixels))
    is_kept = np.ones(len(pixels), bool)
    for row in range(len(pixels)):
        if is_kept[row]:
            is_kept[row + 1 :] &= ~is_copy[row, row + 1 :]
    return np.flatnonzero(is_kept & (is_kept.sum() >= BLENDS.fewest_scenes))
