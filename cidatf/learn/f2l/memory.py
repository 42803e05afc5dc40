"""The rehearsal memory (M_t): pseudo-labeled images of every domain so far."""

import dataclasses

import numpy as np

from cidatf.features.spaces import InputSpace

_HELD_OUT_EVERY = 10


@dataclasses.dataclass(frozen=True)
class ImageMemory:
    """Prepared images, their labels, and the index of the domain that each came from.

    Within a domain the rows are in random order, so any run of them is a fair sample.
    """

    images: np.ndarray
    labels: np.ndarray
    domains: np.ndarray

    @classmethod
    def empty(cls, space: InputSpace) -> "ImageMemory":
        return cls(space.empty(), np.zeros(0, np.int32), np.zeros(0, np.int32))

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: np.ndarray) -> "ImageMemory":
        return ImageMemory(self.images[rows], self.labels[rows], self.domains[rows])

    def joined(self, later: "ImageMemory") -> "ImageMemory":
        return ImageMemory(
            np.concatenate([self.images, later.images]),
            np.concatenate([self.labels, later.labels], dtype=np.int32),
            np.concatenate([self.domains, later.domains], dtype=np.int32),
        )

    def updated(
        self,
        images: np.ndarray,
        labels: np.ndarray,
        domain: int,
        size: int,
        cap: int,
        rng: np.random.Generator,
    ) -> "ImageMemory":
        """Equation 6: adds `size` images at random. Past `cap`, the largest domains give way."""
        rows = rng.permutation(len(images))[:size]
        grown = self.joined(ImageMemory(images[rows], labels[rows], np.full(len(rows), domain)))
        return grown.take(np.sort(np.argsort(grown._ranks(), kind="stable")[:cap]))

    def regrouped(self, columns: np.ndarray) -> "ImageMemory":
        """With each label's column in its place, and without the images of those at -1."""
        kept = self.take(columns[self.labels] >= 0)
        return dataclasses.replace(kept, labels=columns[kept.labels].astype(np.int32))

    def split(self) -> tuple["ImageMemory", "ImageMemory"]:
        """The rows to replay, and a tenth of each domain's that measures forgetting."""
        held_out = self._ranks() % _HELD_OUT_EVERY == _HELD_OUT_EVERY - 1
        return self.take(~held_out), self.take(held_out)

    def has_gaps(self) -> bool:
        """Whether some domain lacks a class that another has."""
        pairs = np.unique([self.domains, self.labels], axis=1)
        return pairs.shape[1] < len(np.unique(self.domains)) * len(np.unique(self.labels))

    def _ranks(self) -> np.ndarray:
        """Each row's position within its domain."""
        return np.arange(len(self)) - np.searchsorted(self.domains, self.domains)
