"""Replay Gaussians: of each class's pixels, or of its features in a backbone.

Samples of the prototypes pass through the heads alone. These pass through the encoder too, and
so keep it from forgetting earlier domains, and classes that the target lacks.
"""

import dataclasses

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.cluster import KMeans
from sklearn.utils.extmath import randomized_svd

from cidatf.model.blends import blendable, copy_distance
from cidatf.recipes import BLENDS, REPLAY


@dataclasses.dataclass(frozen=True)
class ReplayGaussians:
    """Low-rank Gaussians, one for each style of each class in each domain seen.

    Attributes:
        labels: (S,) classes.
        shares: (S,) each style's share of its class in its domain.
        means: (S, height, width, channels) in 0..255, or (S, features).
        axes: (S, axes, ...) main directions, one deviation long.
        labeled: (S,) whether its images had given labels, and not pseudo-labels.
    """

    labels: np.ndarray
    shares: np.ndarray
    means: np.ndarray
    axes: np.ndarray
    labeled: np.ndarray

    @classmethod
    def fit(
        cls, images: np.ndarray, labels: np.ndarray, rng: np.random.Generator, labeled: bool
    ) -> "ReplayGaussians":
        """Fits distinct images. Pixels get no Gaussian that would show one of them."""
        near = copy_distance(images) if images.ndim == 4 and len(images) else None
        classes, shares, means, axes = [], [], [], []
        for label in np.unique(labels):
            rows = rng.permutation(np.flatnonzero(labels == label))[: REPLAY.most_images]
            flat = images[rows].reshape(len(rows), -1).astype(np.float32)
            count = int(np.clip(len(rows) // REPLAY.images_a_style, 1, REPLAY.styles))
            styles = np.zeros(len(flat))
            if count > 1:
                styles = KMeans(count, n_init=1, random_state=0).fit_predict(flat)
            for members in (flat[styles == style] for style in range(count)):
                kept = (
                    members
                    if near is None or not len(members)
                    else members[blendable(members, near)]
                )
                if len(kept):
                    classes.append(label)
                    shares.append(len(members) / len(rows))
                    means.append(kept.mean(axis=0))
                    axes.append(_main_axes(kept - means[-1]))
        return cls(
            np.array(classes, np.int32),
            np.array(shares, np.float32),
            np.array(means, np.float16).reshape(-1, *images.shape[1:]),
            np.array(axes, np.float16).reshape(-1, REPLAY.axes, *images.shape[1:]),
            np.full(len(classes), labeled),
        )

    @classmethod
    def of_domain(
        cls, images: np.ndarray, labels: np.ndarray, is_shot: np.ndarray, rng: np.random.Generator
    ) -> "ReplayGaussians":
        """The shots of a class get Gaussians of their own, which count the more they hold."""
        if images.ndim == 4:
            # Where neither kind is enough for a Gaussian of pixels, the two may be together.
            larger = np.maximum(np.bincount(labels, is_shot), np.bincount(labels, ~is_shot))
            is_shot = is_shot & (larger[labels] >= BLENDS.fewest_scenes)
        guessed = cls.fit(images[~is_shot], labels[~is_shot], rng, labeled=False)
        given = cls.fit(images[is_shot], labels[is_shot], rng, labeled=True)
        counts = np.bincount(labels[is_shot])[given.labels]
        shares = given.shares * counts / (counts + REPLAY.shots_for_half)
        return guessed + dataclasses.replace(given, shares=shares.astype(np.float32))

    def __len__(self) -> int:
        return len(self.labels)

    def __add__(self, other: "ReplayGaussians") -> "ReplayGaussians":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return ReplayGaussians(*map(np.concatenate, pairs))

    def take(self, rows: np.ndarray | list[int]) -> "ReplayGaussians":
        return ReplayGaussians(*(values[rows] for values in vars(self).values()))

    def only(self, classes: np.ndarray | list[int]) -> "ReplayGaussians":
        return self.take(np.isin(self.labels, classes))

    @property
    def weights(self) -> np.ndarray:
        """(S,) each one's share of its class over all domains."""
        weights = self.shares * np.where(self.labeled, REPLAY.labeled_weight, 1)
        return weights / np.bincount(self.labels, weights)[self.labels]

    def with_spread(self) -> "ReplayGaussians":
        """A few shots give none, and do not show that a domain has been met."""
        return self.take(np.flatnonzero(self.axes.any(axis=tuple(range(1, self.axes.ndim)))))

    @property
    def fewest_fitted(self) -> int:
        """How many images it took, at least, to give them their axes."""
        return REPLAY.images_an_axis * int(
            self.axes.any(axis=tuple(range(2, self.axes.ndim))).sum()
        )

    def updated(self, new: "ReplayGaussians") -> "ReplayGaussians":
        """Takes in a domain. What repeats an earlier one adds no Gaussian."""
        whole = self + new
        kept = whole.take([])
        for label in np.unique(whole.labels):
            is_new = np.flatnonzero(whole.labels == label) >= len(self)
            kept += whole.only([label])._condensed(is_new)
        return kept

    def _condensed(self, is_new: np.ndarray) -> "ReplayGaussians":
        """Of one class: merges the nearest pair, while it overlaps or there are too many."""
        means = self.means.reshape(len(self), -1).astype(np.float32)
        spreads = np.square(self.axes.reshape(len(self), -1), dtype=np.float32).sum(axis=1)
        gaps = cdist(means, means, "sqeuclidean")
        # Given labels are never blended with pseudo-labels.
        gaps[(self.labeled[:, None] != self.labeled) | np.tri(len(self), dtype=bool)] = np.inf
        if len(self) <= REPLAY.most_a_class:
            overlap = gaps <= REPLAY.overlap * np.minimum.outer(spreads, spreads)
            gaps[~(overlap & ~is_new[:, None] & is_new)] = np.inf
        if np.isinf(gaps).all():
            return self
        pair = list(np.unravel_index(gaps.argmin(), gaps.shape))
        rest = np.setdiff1d(np.arange(len(self)), pair)
        merged = self.take(rest) + self.take(pair)._merged()
        order = np.argsort(is_new := np.append(is_new[rest], is_new[pair].all()), kind="stable")
        return merged.take(order)._condensed(is_new[order])

    def _merged(self) -> "ReplayGaussians":
        """One with the mean and the main axes of their mixture."""
        weights = self.shares / self.shares.sum()
        means = self.means.reshape(len(self), 1, -1).astype(np.float32)
        mean = np.tensordot(weights, means, 1)
        parts = np.concatenate([self.axes.reshape(len(self), REPLAY.axes, -1), means - mean], 1)
        factor = (parts * weights[:, None, None] ** 0.5).reshape(-1, mean.size)
        _, lengths, directions = np.linalg.svd(factor, full_matrices=False)
        axes = np.zeros((REPLAY.axes, mean.size))
        axes[: len(lengths)] = (directions * lengths[:, None])[: REPLAY.axes]
        # Not their sum, or a domain that comes often would crowd out the others.
        return dataclasses.replace(
            self.take([int(self.shares.argmax())]),
            means=mean.reshape(self.means[:1].shape).astype(np.float16),
            axes=axes.reshape(self.axes[:1].shape).astype(np.float16),
        )

    def also_moved(self, shift: np.ndarray | None) -> "ReplayGaussians":
        """With a copy of each in a new domain, so that a class which it lacks has a place there."""
        if shift is None or not len(self):
            return self
        return self + dataclasses.replace(self, means=(self.means + shift).astype(np.float16))

    def regrouped(self, columns: np.ndarray) -> "ReplayGaussians":
        kept = self.only(np.flatnonzero(columns >= 0))
        return dataclasses.replace(kept, labels=columns[kept.labels].astype(np.int32))

    def refitted(
        self, old: int, samples: np.ndarray, labels: np.ndarray, rng: np.random.Generator
    ) -> "ReplayGaussians":
        """With one class's Gaussians made anew, from its samples with these labels."""
        parts = self.fit(samples, labels, rng, labeled=False)
        was_labeled = (parts.labels == old) & self.only([old]).labeled.any()
        return self.take(self.labels != old) + dataclasses.replace(parts, labeled=was_labeled)

    def class_means(self) -> np.ndarray:
        """(classes, features), over all domains."""
        shares = (self.labels == np.unique(self.labels)[:, None]) * self.weights
        return (shares @ self.means.astype(np.float32)).astype(np.float32)

    def by_class(self, near: np.ndarray) -> "ReplayGaussians":
        """One Gaussian of each class's features, mostly from the domains nearest to a point."""
        gaps = np.square(self.means.astype(np.float32) - near).sum(axis=1)
        spread = np.square(self.axes, dtype=np.float32).sum(axis=(1, 2)).max() + 1e-6
        weights, whole = self.weights, self.take([])
        for rows in (np.flatnonzero(self.labels == label) for label in np.unique(self.labels)):
            shares = weights[rows] * softmax(-gaps[rows] / spread)
            whole += dataclasses.replace(self.take(rows), shares=shares)._merged()
        return whole

    def points(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Features with their very moments, their labels, and weights that add up to 1 a class."""
        steps = np.concatenate([self.axes, -self.axes], axis=1) * np.float16(REPLAY.axes**0.5)
        each = steps.shape[1]
        features = (self.means[:, None] + steps).reshape(-1, self.means.shape[1])
        return features, self.labels.repeat(each), (self.weights / each).repeat(each)

    def sample(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Draws `count` inputs and their labels, evenly over the classes."""
        odds = self.weights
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
    return np.pad(axes, ((0, REPLAY.axes - len(axes)), (0, 0)))
