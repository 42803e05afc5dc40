"""The tuned recipes' pseudo-labeller: labels spread from seeds over a neighbour graph."""

import dataclasses
from collections.abc import Collection

import numpy as np

from cidatf.training.graph import Graph

# A border wider than this share of a class's edges cuts through one cluster.
_NO_GAP = 0.025
# What a model trained with label smoothing believes of a class's clearest images.
_SURE = 0.86
_LEAST_CONTRAST = 0.27


@dataclasses.dataclass(frozen=True)
class Evidence:
    """What is known about the N target images before they are labelled.

    Attributes:
        beliefs: (N, known classes) probabilities given by the parent model.
        shot_rows: The rows that are shots.
        shot_labels: Their classes. New classes follow the known ones.
        num_classes: Known and new classes together.
        guesses: (N, new classes) probabilities given by a network that has seen the shots.
    """

    beliefs: np.ndarray
    shot_rows: np.ndarray
    shot_labels: np.ndarray
    num_classes: int
    guesses: np.ndarray | None = None

    @classmethod
    def without_shots(cls, beliefs: np.ndarray) -> "Evidence":
        return cls(beliefs, np.zeros(0, int), np.zeros(0, int), beliefs.shape[1])

    def discounted_beliefs(self) -> np.ndarray:
        """The beliefs, less the share that the guesses give to new classes."""
        if self.guesses is None:
            return self.beliefs
        return self.beliefs * (1 - self.guesses.sum(axis=1, keepdims=True))


def spread_labels(graph: Graph, evidence: Evidence, without: Collection[str] = ()) -> np.ndarray:
    """Returns (N, classes) scores that sum to one. A class that the target lacks scores zero."""
    num_known = evidence.beliefs.shape[1]
    count = max(1, graph.size // (10 * evidence.num_classes))
    seeds = np.zeros((graph.size, evidence.num_classes), np.float32)
    peaks = _sow(seeds[:, :num_known], graph, evidence.beliefs, evidence.shot_rows, count)
    if evidence.guesses is not None:
        # An atypical shot may lie in another class's cluster, where its lookalikes do not.
        # A new class may be rare, so it gets fewer seeds, and none in a small graph.
        _sow(seeds[:, num_known:], graph, evidence.guesses, evidence.shot_rows, count // 5)
    seeds[evidence.shot_rows, evidence.shot_labels] = 1
    reach = graph.reach(seeds)
    while "absence" not in without:
        if (absent := _absent_class(graph, evidence, reach.argmax(axis=1), peaks)) is None:
            break
        reach[:, absent] = 0
    scores = reach.copy()
    if "plausibility" not in without:
        scores *= _plausibility(graph, evidence, reach.argmax(axis=1))
    if evidence.guesses is not None:
        # With a few images a class there are no clusters, and the networks must decide.
        known = evidence.discounted_beliefs()
        say = min(10 * evidence.num_classes / graph.size, 3)
        scores = (scores + 1e-3 * reach.max(axis=1, keepdims=True)) * reach.any(axis=0)
        scores *= np.maximum(np.hstack([known, evidence.guesses]), 1e-3) ** say
    scores[evidence.shot_rows] = np.eye(evidence.num_classes)[evidence.shot_labels]
    return scores / np.maximum(scores.sum(axis=1, keepdims=True), 1e-30)


def _sow(
    seeds: np.ndarray, graph: Graph, beliefs: np.ndarray, shot_rows: np.ndarray, count: int
) -> np.ndarray:
    """Marks the `count` images whose neighbourhoods believe most in each class, in place.

    Returns the mean belief there.
    """
    support = 0.1 * beliefs + 0.9 * graph.smooth(beliefs, 5)
    support[shot_rows] = 0
    surest = np.argsort(-support, axis=0, kind="stable")[:count]
    np.put_along_axis(seeds, surest, 1, axis=0)
    return np.take_along_axis(support, surest, axis=0).sum(axis=0) / max(count, 1)


def _absent_class(
    graph: Graph, evidence: Evidence, labels: np.ndarray, peaks: np.ndarray
) -> int | None:
    """Finds a known class whose members are only a part of another class's cluster.

    No gap divides the two, the parent is sure of none of the members, and it believes in the
    class about as much on either side of the border.
    """
    borders = graph.borders(labels, evidence.num_classes)
    widest = borders.max(axis=1)
    usual = np.quantile(widest[np.unique(labels)], 0.25)
    for label in np.argsort(peaks, kind="stable"):
        if label in evidence.shot_labels or widest[label] < _NO_GAP:
            continue
        # Where every border is wide, a wide one says little, and the belief must be far lower.
        bar = _SURE if widest[label] > 4 * usual else peaks.max() / 2
        # The guesses take in too much to count, unless the border is unmistakably no gap.
        is_split = widest[label] > 4 * _NO_GAP
        beliefs = (evidence.discounted_beliefs() if is_split else evidence.beliefs)[:, label]
        across = beliefs[labels == borders[label].argmax()].mean()
        if peaks[label] < bar and beliefs[labels == label].mean() - across < _LEAST_CONTRAST:
            return int(label)
    return None


def _plausibility(graph: Graph, evidence: Evidence, labels: np.ndarray) -> np.ndarray:
    """(N, classes) factors, up to 1, that settle small clusters which no seed reaches clearly.

    A known class yields where the parent believes in it less than it does in that class's
    median member, and the new classes yield where it believes in any known class that much.
    """
    beliefs = graph.smooth(evidence.beliefs, 15)
    factors = np.ones((graph.size, evidence.num_classes), np.float32)
    familiar = np.zeros(graph.size)
    for label in np.unique(labels[labels < beliefs.shape[1]]):
        typical = np.median(beliefs[labels == label, label]) + 1e-6
        factors[:, label] = np.clip(beliefs[:, label] / typical, 0.03, 1) ** 2
        familiar = np.maximum(familiar, beliefs[:, label] / max(typical, _SURE))
    factors[:, beliefs.shape[1] :] = np.clip((1.05 - familiar) / 0.3, 0.2, 1)[:, None]
    return factors
