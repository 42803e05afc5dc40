"""Replay Gaussians: of each class's pixels, or of its features in a backbone.

Samples of the prototypes pass through the heads alone. These pass through the encoder too, and
so keep it from forgetting earlier domains, and classes that the target lacks.
"""

import dataclasses

import numpy as np
from sklearn.cluster import KMeans
from sklearn.utils.extmath import randomized_svd

from cidatf.recipes import REPLAY


@dataclasses.dataclass(frozen=True)
class ReplayGaussians:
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
    def fit(
        cls, images: np.ndarray, labels: np.ndarray, rng: np.random.Generator
    ) -> "ReplayGaussians":
        """Fits distinct images. The pixels of very few get no Gaussian."""
        fewest = REPLAY.fewest_images if images.ndim == 4 else 1
        classes, shares, means, axes = [], [], [], []
        for label in np.unique(labels):
            rows = rng.permutation(np.flatnonzero(labels == label))[: REPLAY.most_images]
            flat = images[rows].reshape(len(rows), -1).astype(np.float32)
            count = int(np.clip(len(rows) // REPLAY.images_a_style, 1, REPLAY.styles))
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
            np.array(axes, np.float16).reshape(-1, REPLAY.axes, *images.shape[1:]),
        )

    def __len__(self) -> int:
        return len(self.labels)

    def __add__(self, other: "ReplayGaussians") -> "ReplayGaussians":
        pairs = zip(dataclasses.astuple(self), dataclasses.astuple(other), strict=True)
        return ReplayGaussians(*map(np.concatenate, pairs))

    def only(self, classes: np.ndarray | list[int]) -> "ReplayGaussians":
        rows = np.isin(self.labels, classes)
        return ReplayGaussians(
            self.labels[rows], self.shares[rows], self.means[rows], self.axes[rows]
        )

    def regrouped(self, columns: np.ndarray) -> "ReplayGaussians":
        kept = self.only(np.flatnonzero(columns >= 0))
        return dataclasses.replace(kept, labels=columns[kept.labels].astype(np.int32))

    def class_means(self) -> np.ndarray:
        """(classes, features), over all domains."""
        shares = (self.labels == np.unique(self.labels)[:, None]) * self.shares
        return shares @ self.means.astype(np.float32) / shares.sum(axis=1, keepdims=True)

    def sample(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Draws `count` inputs and their labels, evenly over the classes."""
        odds = self.shares / np.bincount(self.labels, self.shares)[self.labels]
        styles = rng.choice(len(self), count, p=odds / odds.sum())
        of_pixels = self.means.ndim == 4
        images = np.empty((count, *self.means.shape[1:]), np.uint8 if of_pixels else np.float16)
        for style in np.unique(styles):
            rows = np.flatnonzero(styles == style)
            amounts = rng.standard_normal((len(rows), REPLAY.axes), np.float32)
            drawn = self.means[style] + np.tensordot(amounts, self.axes[style], 1)
            images[rows] = drawn.clip(0, 255) if of_pixels else drawn
        return images, self.labels[styles]


def _main_axes(centred: np.ndarray) -> np.ndarray:
    rank = min(REPLAY.axes, len(centred) // REPLAY.images_an_axis)
    if not rank:
        return np.zeros((REPLAY.axes, centred.shape[1]))
    _, lengths, directions = randomized_svd(centred, rank, random_state=0)
    axes = directions * lengths[:, None] / len(centred) ** 0.5
    return np.pad(axes, ((0, REPLAY.axes - rank), (0, 0)))
