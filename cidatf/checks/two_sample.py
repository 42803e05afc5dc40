"""A two-sample test of a batch against the stored exams, which also tells its domain.

No training has seen either. So if the batch is of a known domain, its images lie no farther from
the stored teaching images than those of that domain's exam do. The test compares their ranks.
"""

import dataclasses

import numpy as np
import scipy.stats
from sklearn.metrics import pairwise_distances_argmin_min

from cidatf.recipes import DRIFT


@dataclasses.dataclass(frozen=True)
class Placement:
    """Where a batch's images lie among the stored ones.

    Attributes:
        domains: (N,) that of each image's nearest teaching image.
        ranks: (N,) the share of that domain's exam that lies nearer. It is 0.5 if there is none.
        exam_sizes: (N,) of that domain.
    """

    domains: np.ndarray
    ranks: np.ndarray
    exam_sizes: np.ndarray

    def excess(self, scenes: float) -> float:
        """The mean rank beyond what chance gives a batch of so many independent images."""
        _, firsts, counts = np.unique(self.domains, return_index=True, return_counts=True)
        of_exams = np.sum((counts / counts.sum()) ** 2 / (self.exam_sizes[firsts] + 1))
        deviation = ((1 / scenes + of_exams) / 12) ** 0.5
        chance = scipy.stats.norm.isf(DRIFT.false_alarm_rate, 0.5, deviation)
        return float(self.ranks.mean() - chance)

    @property
    def shares(self) -> dict[str, float]:
        """Of the domains, the largest first."""
        names, counts = np.unique(self.domains, return_counts=True)
        return {str(names[n]): float(counts[n] / counts.sum()) for n in np.argsort(-counts)}


@dataclasses.dataclass(frozen=True)
class Exams:
    """(N, D) teaching images with their domains, and the sorted distances of each domain's exam."""

    points: np.ndarray
    domains: np.ndarray
    distances: dict[str, np.ndarray]

    @classmethod
    def of(cls, points: np.ndarray, domains: np.ndarray, is_exam: np.ndarray) -> "Exams | None":
        if is_exam.all() or not is_exam.any():
            return None
        gaps = pairwise_distances_argmin_min(points[is_exam], points[~is_exam])[1]
        taught, names = points[~is_exam], domains[~is_exam]
        distances = {}
        for name in {*domains}:
            own = gaps[domains[is_exam] == name]
            # Ranks among a few say nothing, so teaching images fill in, each without itself.
            rows = np.flatnonzero(names == name)[: max(DRIFT.fewest_images - len(own), 0)]
            left_out = [_distance_to_others(taught, row) for row in rows]
            distances[name] = np.sort([*own, *left_out])
        return cls(taught, names, distances)

    def place(self, points: np.ndarray) -> Placement:
        nearest, gaps = pairwise_distances_argmin_min(points, self.points)
        exams = [self.distances[name] for name in self.domains[nearest]]
        nearer = np.array([*map(np.searchsorted, exams, gaps)])
        sizes = np.array([*map(len, exams)])
        return Placement(self.domains[nearest].astype(str), (nearer + 0.5) / (sizes + 1), sizes)


def _distance_to_others(points: np.ndarray, row: int) -> float:
    gaps = np.linalg.norm(points - points[row], axis=1)
    return float(np.min(gaps, where=gaps > 0, initial=np.inf))
