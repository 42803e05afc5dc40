"""The labeled images of a first model."""

import dataclasses
import functools

import numpy as np

from cidatf import recipes
from cidatf.data.domain import Domain, Labeled
from cidatf.data.groups import groups_of, held_out
from cidatf.data.photos import distinct, marks_of
from cidatf.model.architecture import Architecture


@dataclasses.dataclass(frozen=True)
class Source:
    """Distinct prepared images to train a first model on, and others to check it on.

    Attributes:
        is_imagined: Whether they are features that were imagined from the classes' descriptions.
    """

    architecture: Architecture
    train: Domain
    held_out: Domain
    is_imagined: bool = False

    @classmethod
    def of(cls, domain: Domain, architecture: Architecture, seed: int) -> "Source":
        names = architecture.class_names
        # Copies of one image would flatter the held-out accuracy.
        keys = np.stack([distinct(domain.images)[1], domain.positions(names)], axis=1)
        domain = domain.take(np.unique(keys, axis=0, return_index=True)[1])
        labels, rng, classes = domain.positions(names), np.random.default_rng(seed), []
        for label in range(len(names)):
            rows = rng.permutation(np.flatnonzero(labels == label))
            count = min(round(recipes.HELD_OUT_SHARE * len(rows)), recipes.MOST_HELD_OUT_A_CLASS)
            # Good parts alone are all held out in turn.
            classes.append((rows, count if len(names) > 1 else 0))
        held = held_out(groups_of(domain), classes)
        return cls(architecture, domain.take(~held), domain.take(held))

    @property
    def labeled(self) -> Labeled:
        return self.train.labeled_by(self.architecture.class_names)

    @functools.cached_property
    def marks(self) -> np.ndarray:
        return marks_of(self.train)

    @property
    def typical_images(self) -> np.ndarray:
        """For the unknown threshold: unseen ones, unless too few or a backbone makes them moot."""
        enough = len(self.held_out) >= recipes.UNKNOWN.fewest_held_out
        unseen = enough and not self.architecture.space.pretrained
        return (self.held_out if unseen else self.train).images

    def describe(self) -> str:
        size, _, channels = self.architecture.preprocessing.shape
        network = self.architecture.describe()
        if self.is_imagined:
            return f"First model: {len(self.train)} classes from their descriptions; {network}."
        if self.architecture.knows_good_parts:
            share = max(recipes.PROMISES.false_rejects, 1 / (len(self.train) + 1))
            return (
                f"Source: {len(self.train):,} distinct images of one class, taken for good parts; "
                f"{network}.\nThe model will reject what is unlike them, and about "
                f"{share:.0%} of good parts."
            )
        return (
            f"Source: {len(self.train):,} distinct images of "
            f"{len(self.architecture.class_names)} classes, and {len(self.held_out):,} held out; "
            f"{size}x{size} {'grey' if channels == 1 else 'colour'}, {network}."
        )
