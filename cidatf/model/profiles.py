"""What a model remembers of each domain, so that a batch can be compared with it."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import pairwise_distances_argmin_min

from cidatf.features.forward import apply
from cidatf.model.blends import blendable, copy_distance
from cidatf.model.classifier import Classifier
from cidatf.model.probes import Probe
from cidatf.recipes import DRIFT

# Formats 1 and 2 store no names.
UNNAMED_RUN = "?"


def flat(embedded: np.ndarray) -> np.ndarray:
    return embedded.reshape(len(embedded), -1).astype(np.float32)


def views_of(
    classifier: Classifier, inputs: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(N, D) pixels or backbone features, their classes, and the features of the trunk."""
    points = flat(classifier.embed(inputs))
    features = points if classifier.space.pretrained else flat(apply(classifier.trunk, inputs))
    return points, classifier.labels(inputs), features


def relative_size(shift: np.ndarray, points: np.ndarray) -> float:
    """Its square, in units of the variance of the (N, D) points."""
    return float(shift @ shift / (points.var(axis=0).sum() + 1e-9))


@dataclasses.dataclass(frozen=True)
class Profile:
    """A domain, in the pixels or backbone features that training leaves as they are.

    Attributes:
        centres: (K, D) the means of its clusters. None is of so few images as to show one.
        distances: From images that the centres were not fitted to, to the nearest centre.
        counts: (classes,) how many of its images the model gave each class.
        probe: On the trunk's features, and so only until training changes those.
        run: The name of the run that met it. Empty until that is saved.
    """

    centres: np.ndarray
    distances: np.ndarray
    counts: np.ndarray
    probe: Probe | None = None
    run: str = ""

    @classmethod
    def fit(
        cls, points: np.ndarray, counts: np.ndarray, seed: int, are_pixels: bool = False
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
        centres = clusters.cluster_centers_[sizes >= DRIFT.fewest_a_centre]
        if are_pixels and not len(centres := _blended(fitted, centres)):
            return None
        profile = cls(centres.astype(np.float16), np.zeros(0), counts)
        return dataclasses.replace(profile, distances=np.sort(profile.distances_of(held_out)))

    def distances_of(self, points: np.ndarray) -> np.ndarray:
        return pairwise_distances_argmin_min(points, flat(self.centres))[1]

    def probed_by(self, probe: Probe | None) -> "Profile":
        return dataclasses.replace(self, probe=probe)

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


def _blended(pixels: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Shares out the images of each centre that would show one of them among the others."""
    near = copy_distance(pixels)
    while len(centres):
        nearest = pairwise_distances_argmin_min(pixels, centres)[0]
        groups = [pixels[nearest == centre] for centre in range(len(centres))]
        kept = [group[blendable(group, near)] if len(group) else group for group in groups]
        if all(map(len, kept)):
            return np.stack([group.mean(axis=0) for group in kept])
        centres = np.delete(
            centres, np.lexsort(([*map(len, groups)], [*map(len, kept)]))[0], axis=0
        )
    return centres


def arrays_of_profiles(profiles: Sequence[Profile], run: str) -> dict[str, np.ndarray]:
    """`run` is the one that is being saved."""
    arrays: dict[str, np.ndarray] = {}
    for number, profile in enumerate(profiles):
        parts = vars(profile) | (vars(profile.probe) if profile.probe else {})
        parts["run"] = np.array(profile.run or run)
        arrays |= {f"{number}.{name}": part for name, part in parts.items() if name != "probe"}
    return arrays


def profiles_of_arrays(arrays: Mapping[str, np.ndarray]) -> tuple[Profile, ...]:
    def stored(number: int, kind: type) -> list[np.ndarray]:
        names = (f"{number}.{field.name}" for field in dataclasses.fields(kind))
        return [arrays[name] for name in names if name in arrays]

    def profile(number: int) -> Profile:
        (centres, distances, counts, *run), probe = stored(number, Profile), stored(number, Probe)
        name = str(run[0]) if run else UNNAMED_RUN
        return Profile(centres, distances, counts, Probe(*probe) if probe else None, name)

    return tuple(map(profile, range(sum(name.endswith(".centres") for name in arrays))))
