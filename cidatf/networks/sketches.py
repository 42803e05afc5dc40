"""Gaussian prototypes of pixels or a backbone's features, whose samples sketch a class.

Proxy-source features pass through the heads alone. Sketches pass through the encoder too, and
so keep it from forgetting earlier domains, and classes that the target lacks.
"""

import dataclasses

import numpy as np
from sklearn.cluster import KMeans
from sklearn.utils.extmath import randomized_svd

# Fewer images would show through their mean and axes.
FEWEST_IMAGES = 5
_IMAGES_PER_AXIS = 4
_AXES = 16
_STYLES = 6
_IMAGES_PER_STYLE = 100
_SAMPLE = 1500


@dataclasses.dataclass(frozen=True)
class Sketches:
    """Low-rank Gaussians, one for each style of each class in each domain seen.

    Attributes:
        labels: (S,) classes.
        shares: (S,) each style's share of its class in its domain.
        means: (S, height, width, channels) in 0..255, or (S, features).
        axes: (S, axes, ...) main directions, one deviation long.
    """

    labels: np.ndarray
    shares: np.ndarray
    means: np.ndarray
    axes: np.ndarray

    @classmethod
    def fit(cls, images: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> "Sketches":
        """Fits distinct images. Pixels of fewer than `FEWEST_IMAGES` get no sketch."""
        fewest = FEWEST_IMAGES if images.ndim == 4 else 1
        classes, shares, means, axes = [], [], [], []
        for label in np.unique(labels):
            rows = rng.permutation(np.flatnonzero(labels == label))[:_SAMPLE]
            flat = images[rows].reshape(len(rows), -1).astype(np.float32)
            count = int(np.clip(len(rows) // _IMAGES_PER_STYLE, 1, _STYLES))
            styles = np.zeros(len(flat))
            if count > 1:
                styles = KMeans(count, n_init=1, random_state=0).fit_predict(flat)
            for members in (flat[styles == style] for style in range(count)):
                if len(members) >= fewest:
                    classes.append(label)
                    shares.append(len(members) / len(rows))
                    means.append(members.mean(axis=0))
                    axes.append(_main_axes(members - means[-1]))
        return cls(
            np.array(classes, np.int32),
            np.array(shares, np.float32),
            np.array(means, np.float16).reshape(-1, *images.shape[1:]),
            np.array(axes, np.float16).reshape(-1, _AXES, *images.shape[1:]),
        )

    def __len__(self) -> int:
        return len(self.labels)

    def __add__(self, other: "Sketches") -> "Sketches":
        pairs = zip(dataclasses.astuple(self), dataclasses.astuple(other), strict=True)
        return Sketches(*map(np.concatenate, pairs))

    def only(self, classes: np.ndarray | list[int]) -> "Sketches":
        rows = np.isin(self.labels, classes)
        return Sketches(self.labels[rows], self.shares[rows], self.means[rows], self.axes[rows])

    def sample(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Draws `count` sketches and their labels, evenly over the classes."""
        odds = self.shares / np.bincount(self.labels, self.shares)[self.labels]
        styles = rng.choice(len(self), count, p=odds / odds.sum())
        of_pixels = self.means.ndim == 4
        images = np.empty((count, *self.means.shape[1:]), np.uint8 if of_pixels else np.float16)
        for style in np.unique(styles):
            rows = np.flatnonzero(styles == style)
            amounts = rng.standard_normal((len(rows), _AXES), np.float32)
            drawn = self.means[style] + np.tensordot(amounts, self.axes[style], 1)
            images[rows] = drawn.clip(0, 255) if of_pixels else drawn
        return images, self.labels[styles]


def _main_axes(centred: np.ndarray) -> np.ndarray:
    rank = min(_AXES, len(centred) // _IMAGES_PER_AXIS)
    if not rank:
        return np.zeros((_AXES, centred.shape[1]))
    _, lengths, directions = randomized_svd(centred, rank, random_state=0)
    axes = directions * lengths[:, None] / len(centred) ** 0.5
    return np.pad(axes, ((0, _AXES - rank), (0, 0)))
