"""What a model remembers of each domain, so that a batch can be compared with it."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import pairwise_distances_argmin_min
from sklearn.utils.extmath import randomized_svd

from cidatf.recipes import DRIFT, REPLAY


def flat(embedded: np.ndarray) -> np.ndarray:
    return embedded.reshape(len(embedded), -1).astype(np.float32)


@dataclasses.dataclass(frozen=True)
class Profile:
    """A domain, in the pixels or backbone features that training leaves as they are.

    Attributes:
        centres: (K, D) the means of its clusters. None is of so few images as to show one.
        distances: From images that the centres were not fitted to, to the nearest centre.
        counts: (classes,) how many of its images the model gave each class.
        axes: (A, D) the main directions of a backbone's features, and none for pixels.
    """

    centres: np.ndarray
    distances: np.ndarray
    counts: np.ndarray
    axes: np.ndarray

    @classmethod
    def fit(
        cls, points: np.ndarray, counts: np.ndarray, seed: int, with_axes: bool
    ) -> "Profile | None":
        """Of (N, D) points in random order. None if they are too few."""
        if len(points) < DRIFT.fewest_profiled:
            return None
        held_out, fitted = np.split(points, [int(DRIFT.held_out_share * len(points))])
        count = int(np.clip(len(fitted) // DRIFT.images_a_centre, 1, DRIFT.most_centres))
        clusters = KMeans(count, init="random", n_init=1, max_iter=10, random_state=seed).fit(
            fitted
        )
        sizes = np.bincount(clusters.labels_, minlength=count)
        centres = clusters.cluster_centers_[sizes >= REPLAY.fewest_images].astype(np.float16)
        rank = min(DRIFT.usual_axes, len(points) // REPLAY.images_an_axis)
        centred = points - points.mean(axis=0)
        axes = randomized_svd(centred, rank, random_state=0)[2] if with_axes else centred[:0]
        profile = cls(centres, np.zeros(0), counts, axes.astype(np.float16))
        return dataclasses.replace(profile, distances=np.sort(profile.distances_of(held_out)))

    def distances_of(self, points: np.ndarray) -> np.ndarray:
        return pairwise_distances_argmin_min(points, flat(self.centres))[1]

    def off_axes(self, points: np.ndarray) -> np.ndarray:
        axes = self.axes.astype(np.float32)
        return points - points @ axes.T @ axes

    def strangeness(self, points: np.ndarray) -> np.ndarray:
        """(N,) distances, as multiples of the one that few of the domain's own images pass."""
        return self.distances_of(points) / (np.quantile(self.distances, 1 - DRIFT.far_share) + 1e-6)

    def counts_of(self, num_classes: int) -> np.ndarray:
        """A class that was added later had no image here."""
        return np.pad(self.counts, (0, num_classes - len(self.counts)))

    def regrouped(self, columns: np.ndarray) -> "Profile":
        kept = columns >= 0
        counts = np.bincount(columns[kept], self.counts_of(len(columns))[kept])
        return dataclasses.replace(self, counts=counts)


def arrays_of_profiles(profiles: Sequence[Profile]) -> dict[str, np.ndarray]:
    return {f"{n}.{name}": v for n, each in enumerate(profiles) for name, v in vars(each).items()}


def profiles_of_arrays(arrays: Mapping[str, np.ndarray]) -> tuple[Profile, ...]:
    names = [field.name for field in dataclasses.fields(Profile)]
    count = len(arrays) // len(names)
    return tuple(Profile(*(arrays[f"{n}.{name}"] for name in names)) for n in range(count))
