"""Accuracies and their differences, with intervals, from a plain or a stratified sample."""

import dataclasses
from typing import NamedTuple

import numpy as np

# Deviations of a normal distribution that hold 90% of it.
CLEAR = 1.645


class Estimate(NamedTuple):
    value: float
    low: float
    high: float

    @property
    def interval(self) -> list[float]:
        return [self.low, self.high]


def wilson(share: float, count: int) -> Estimate:
    return _wilson(share, CLEAR**2 / count)


def _wilson(value: float, width: float) -> Estimate:
    half = (width * value * (1 - value) + width**2 / 4) ** 0.5
    low, high = ((value + width / 2 + side * half) / (1 + width) for side in (-1, 1))
    return Estimate(value, max(0.0, float(low)), min(1.0, float(high)))


@dataclasses.dataclass(frozen=True)
class Sample:
    """Labeled images that were drawn at random within groups.

    Attributes:
        groups: (N,) the group of each.
        weights: (N,) how many images each stands for.
        unseen: (N,) the share of its group that was not drawn, and so is still uncertain.
    """

    groups: np.ndarray
    weights: np.ndarray
    unseen: np.ndarray

    @classmethod
    def plain(cls, count: int) -> "Sample":
        return cls(np.zeros(count, int), np.ones(count), np.ones(count))

    def clustered(self, things: np.ndarray) -> "Sample":
        """In which the images of one thing, by these numbers, tell no more than one of them."""
        return dataclasses.replace(self, unseen=self.unseen * np.bincount(things)[things])

    @classmethod
    def stratified(cls, groups: np.ndarray, sizes: np.ndarray) -> "Sample":
        weights = sizes[groups] / np.bincount(groups)[groups]
        return cls(groups, weights, np.maximum(1 - 1 / weights, 0))

    @classmethod
    def by_class(cls, truth: np.ndarray) -> "Sample":
        """In which every class weighs the same."""
        _, groups, counts = np.unique(truth, return_inverse=True, return_counts=True)
        return cls(groups, 1 / counts[groups], np.ones(len(truth)))

    def take(self, rows: np.ndarray) -> "Sample":
        return Sample(self.groups[rows], self.weights[rows], self.unseen[rows])

    def share(self, right: np.ndarray) -> Estimate:
        """With Wilson's interval, at the size of a plain sample that would be as precise."""
        value = float(np.average(right, weights=self.weights))
        # Half an image of each kind keeps a group with no error from counting as certain.
        rates = (self._totals(right) + 0.5) / (self._totals(np.ones(len(right))) + 1)
        rate = np.average(rates, weights=self.weights)
        return _wilson(value, CLEAR**2 * self._variance(rates * (1 - rates)) / (rate * (1 - rate)))

    def difference(self, first: np.ndarray, second: np.ndarray) -> Estimate:
        """How much more often the first is right, on the same images."""
        gains = first.astype(float) - second
        value = float(np.average(gains, weights=self.weights))
        # As in `share`, but not in a group that was drawn because the two agree there.
        changes = self._totals(np.abs(gains))
        added = (changes > 0) | (not changes.any())
        counts = self._totals(np.ones(len(gains))) + added
        spreads = (changes + added) / counts - (self._totals(gains) / counts) ** 2
        half = CLEAR * self._variance(spreads) ** 0.5
        return Estimate(value, max(-1.0, value - half), min(1.0, value + half))

    def _totals(self, values: np.ndarray) -> np.ndarray:
        """(N,) the sum over each image's group."""
        return np.bincount(self.groups, values)[self.groups]

    def _variance(self, spreads: np.ndarray) -> float:
        return float(np.sum((self.weights / self.weights.sum()) ** 2 * self.unseen * spreads))


@dataclasses.dataclass(frozen=True)
class Answers:
    """A sample of which some images may have been left blank, perhaps for being hard.

    Values are of the labeled ones. Intervals count the blanks against whatever they would show.

    Attributes:
        drawn: The same rows as `labeled`, weighed as they were drawn, and then the blanks.
    """

    labeled: Sample
    drawn: Sample

    @classmethod
    def plain(cls, count: int) -> "Answers":
        return cls(Sample.plain(count), Sample.plain(count))

    @classmethod
    def stratified(cls, groups: np.ndarray, sizes: np.ndarray, blanks: np.ndarray) -> "Answers":
        """`blanks` counts them for each group."""
        padded = np.append(groups, np.arange(len(sizes)).repeat(blanks))
        return cls(Sample.stratified(groups, sizes), Sample.stratified(padded, sizes))

    def clustered(self, things: np.ndarray) -> "Answers":
        padded = np.append(things, len(things) + np.arange(self.blanks))
        return Answers(self.labeled.clustered(things), self.drawn.clustered(padded))

    @property
    def blanks(self) -> int:
        return len(self.drawn.groups) - len(self.labeled.groups)

    def take(self, rows: np.ndarray) -> "Answers":
        return Answers(
            self.labeled.take(rows),
            self.drawn.take(np.append(rows, [True] * self.blanks).astype(bool)),
        )

    def share(self, right: np.ndarray) -> Estimate:
        own, worst = self.labeled.share(right), self.drawn.share(np.pad(right, (0, self.blanks)))
        return own._replace(low=min(own.low, worst.low))

    def difference(self, first: np.ndarray, second: np.ndarray) -> Estimate:
        own, count = self.labeled.difference(first, second), len(first)
        # A group that was drawn because the two agree there hides no difference.
        differs = np.isin(self.drawn.groups[count:], self.labeled.groups[first != second])
        ends = [
            self.drawn.difference(
                np.append(first, differs & wins), np.append(second, differs & ~wins)
            )
            for wins in (np.False_, np.True_)
        ]
        return Estimate(own.value, min(own.low, ends[0].low), max(own.high, ends[1].high))


def ranking(difference: Estimate) -> str:
    return "better" if difference.low > 0 else "worse" if difference.high < 0 else "undecided"
