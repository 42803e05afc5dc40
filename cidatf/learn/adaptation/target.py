"""The new domain, as training may see it."""

import dataclasses

import numpy as np

from cidatf.data.domain import Labeled
from cidatf.data.photos import distinct
from cidatf.errors import some
from cidatf.learn.adaptation.past import Stored


@dataclasses.dataclass(frozen=True)
class Target:
    """The distinct images of the new domain. Only the shots among them have labels.

    Attributes:
        source: The source's images, for the baselines and ablations that see them.
        oracle: Each image's true class or -1, for the baselines that are marked `oracle`.
        rejects: Other images, which belong to no class.
        texts: A vector for the name or the descriptions of each class, known and new.
        described: The classes whose one shot was imagined from that vector.
        stored: Examples of earlier domains, where any were kept.
    """

    images: np.ndarray
    shot_rows: np.ndarray
    shot_labels: np.ndarray
    new_classes: tuple[str, ...]
    source: Labeled | None = None
    oracle: np.ndarray | None = None
    rejects: np.ndarray | None = None
    texts: np.ndarray | None = None
    described: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0, int))
    stored: Stored | None = None

    @classmethod
    def of(
        cls,
        unlabeled: np.ndarray,
        shots: np.ndarray,
        shot_labels: np.ndarray,
        new_classes: tuple[str, ...],
        source: Labeled | None = None,
        oracle: np.ndarray | None = None,
    ) -> "Target":
        pool = np.concatenate([shots, unlabeled])
        rows, places = distinct(pool)
        shot_rows, first = np.unique(places[: len(shots)], return_index=True)
        truth = None if oracle is None else np.concatenate([shot_labels, oracle])[rows]
        return cls(pool[rows], shot_rows, shot_labels[first], new_classes, source, truth)

    @classmethod
    def unlabeled(cls, images: np.ndarray) -> "Target":
        return cls(images, np.zeros(0, int), np.zeros(0, int), ())

    def with_imagined(self, shots: np.ndarray, classes: np.ndarray) -> "Target":
        rows = len(self.images) + np.arange(len(shots))
        return dataclasses.replace(
            self,
            images=np.concatenate([self.images, shots]),
            shot_rows=np.append(self.shot_rows, rows),
            shot_labels=np.append(self.shot_labels, classes).astype(np.int32),
            oracle=None if self.oracle is None else np.append(self.oracle, classes),
            described=classes,
        )

    def sample(self, count: int, rng: np.random.Generator) -> "Target":
        """The shots, and `count` images at random."""
        drawn = rng.choice(len(self.images), count, replace=False)
        return self.take(np.union1d(drawn, self.shot_rows))

    def take(self, rows: np.ndarray) -> "Target":
        """Of these rows, which hold the shots."""
        order = np.argsort(rows)
        shot_rows = order[np.searchsorted(rows, self.shot_rows, sorter=order)]
        return dataclasses.replace(self, images=self.images[rows], shot_rows=shot_rows)

    def describe(self) -> str:
        images, shots = (len(rows) - len(self.described) for rows in (self.images, self.shot_rows))
        new = f"new classes: {some(self.new_classes, 100)}" if self.new_classes else "no new class"
        return f"Target: {images:,} distinct images, {shots} of them shots; {new}."

    @property
    def shots(self) -> Labeled:
        return self.images[self.shot_rows], self.shot_labels

    @property
    def imagined_rows(self) -> np.ndarray:
        return self.shot_rows[np.isin(self.shot_labels, self.described)]

    @property
    def only_shots(self) -> bool:
        return len(self.shot_rows) == len(self.images)

    @property
    def unlabeled_images(self) -> np.ndarray | None:
        """The whole domain, unless there are only shots."""
        return None if self.only_shots else self.images
