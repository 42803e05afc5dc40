"""The pseudo-labeller for small images: labels spread from seeds over a neighbour graph."""

import numpy as np

from cidatf.learn.labeling.evidence import Evidence, PseudoLabels
from cidatf.learn.labeling.graph import Graph, rebalanced, unit
from cidatf.recipes import GraphLabeler


def _known(evidence: Evidence, discounted: bool = False) -> np.ndarray:
    """The parent's probabilities; if `discounted`, less the share that new classes get."""
    assert evidence.probabilities is not None
    if evidence.new_probabilities is None or not discounted:
        return evidence.probabilities
    return evidence.probabilities * (1 - evidence.new_probabilities.sum(axis=1, keepdims=True))


def spread_labels(labeler: GraphLabeler, evidence: Evidence) -> PseudoLabels:
    """The graph counts as far as it gives back the parent's sure answers, and the networks else."""
    spread, known = _spread(labeler, evidence), _known(evidence, discounted=True)
    networks = known
    if evidence.new_probabilities is not None:
        networks = np.hstack([known, evidence.new_probabilities])
        # A network that has seen one image of a class finds too few more.
        is_new = np.arange(evidence.num_classes) >= known.shape[1]
        networks = rebalanced(networks + 1e-9, labeler.balancing * is_new)
    networks = np.pad(networks, [(0, 0), (0, evidence.num_classes - networks.shape[1])])
    labels, is_sure = spread.argmax(axis=1), known.max(axis=1) > labeler.sure_answer
    overturned = is_sure & (labels != known.argmax(axis=1))
    in_class = np.bincount(labels, overturned)[labels] / np.bincount(labels)[labels]
    errors = overturned.sum() / max(is_sure.sum(), 1) + in_class
    # No walk may reach an image, and the graph then says nothing of it.
    trust = spread.any(axis=1) / (1 + (errors / labeler.half_trust_error) ** 4)
    scores = networks + trust[:, None] * (spread - networks)
    if evidence.rejects is not None:
        means = unit(scores.T @ evidence.features)
        to_rejects, to_classes = (evidence.features @ rows.T for rows in (evidence.rejects, means))
        scores[to_rejects.max(axis=1) > to_classes.max(axis=1)] = 0
    scores[evidence.shot_rows] = evidence.given
    return PseudoLabels.of_scores(scores, is_tentative=bool(trust.mean() < 0.5))


def _spread(labeler: GraphLabeler, evidence: Evidence) -> np.ndarray:
    """(N, classes) shares of the walks from each class's seeds. An absent class has none."""
    graph, num_known = evidence.graph, _known(evidence).shape[1]
    count = max(1, graph.size // (10 * evidence.num_classes))
    seeds = np.zeros((graph.size, evidence.num_classes), np.float32)
    peaks = _select_seeds(seeds[:, :num_known], graph, _known(evidence), evidence.shot_rows, count)
    if evidence.new_probabilities is not None:
        # An atypical shot may lie in another class's cluster, where its lookalikes do not.
        # A new class may be rare, so it gets fewer seeds, and none in a small graph.
        _select_seeds(
            seeds[:, num_known:], graph, evidence.new_probabilities, evidence.shot_rows, count // 5
        )
    seeds[evidence.shot_rows, evidence.shot_labels] = 1
    reach = graph.reach(seeds)
    if evidence.new_probabilities is not None and count // 5:
        reach = _reseeded(labeler, evidence, reach, count // 5)
    while labeler.finds_absent:
        if (absent := _absent_class(labeler, evidence, reach.argmax(axis=1), peaks)) is None:
            break
        reach[:, absent] = 0
    scores = reach.copy()
    if evidence.new_probabilities is not None:
        # With a few images a class there are no clusters, and the networks must decide.
        known = _known(evidence, discounted=True)
        say = min(10 * evidence.num_classes / graph.size, 3)
        scores = (scores + 1e-3 * reach.max(axis=1, keepdims=True)) * reach.any(axis=0)
        scores *= np.maximum(np.hstack([known, evidence.new_probabilities]), 1e-3) ** say
    scores[evidence.shot_rows] = evidence.given
    return scores / np.maximum(scores.sum(axis=1, keepdims=True), 1e-30)


def _select_seeds(
    seeds: np.ndarray, graph: Graph, probabilities: np.ndarray, shot_rows: np.ndarray, count: int
) -> np.ndarray:
    """Marks the `count` images whose neighbourhoods believe most in each class, in place.

    Returns the mean probability there.
    """
    support = 0.1 * probabilities + 0.9 * graph.smooth(probabilities, 5)
    support[shot_rows] = 0
    surest = np.argsort(-support, axis=0, kind="stable")[:count]
    np.put_along_axis(seeds, surest, 1, axis=0)
    return np.take_along_axis(support, surest, axis=0).sum(axis=0) / max(count, 1)


def _reseeded(
    labeler: GraphLabeler, evidence: Evidence, reach: np.ndarray, count: int
) -> np.ndarray:
    """Moves a new class that an odd shot has put inside another's cluster to one of its own.

    That is where the other classes' walks seldom come. A move stands only if gaps then part all
    classes. Of two that share a cluster, the shots' network says which is the likelier to move.
    """
    graph, classes, believed = evidence.graph, evidence.num_classes, evidence.new_probabilities
    assert believed is not None
    borders = graph.borders(reach.argmax(axis=1), classes).max(axis=1)
    best, likeliest = reach, 0.0
    for label, belief in enumerate(graph.smooth(believed, 5).T, classes - believed.shape[1]):
        if borders[label] < labeler.no_gap or np.sum(evidence.shot_labels == label) > 1:
            continue
        claimed, is_own = np.delete(reach, label, axis=1).max(axis=1), reach.argmax(axis=1) == label
        is_free = (claimed < np.quantile(claimed, 1 / classes)) & ~is_own
        seeds, moved = np.zeros((graph.size, 1), np.float32), reach.copy()
        seeds[np.argsort(-belief * is_free, kind="stable")[:count]] = 1
        moved[:, label] = graph.reach(seeds)[:, 0]
        labels = moved.argmax(axis=1)
        is_large = np.sum(labels == label) > graph.size / classes / 2
        if is_large and graph.borders(labels, classes).max() < labeler.no_gap / 2:
            odds = float(belief[labels == label].mean() / (belief[is_own].mean() + 1e-9))
            best, likeliest = (moved, odds) if odds > likeliest else (best, likeliest)
    return best


def _absent_class(
    labeler: GraphLabeler, evidence: Evidence, labels: np.ndarray, peaks: np.ndarray
) -> int | None:
    """Finds a known class whose members are only a part of another class's cluster.

    No gap divides the two, the parent is sure of none of the members, and it believes in the
    class about as much on either side of the border.
    """
    borders = evidence.graph.borders(labels, evidence.num_classes)
    widest = borders.max(axis=1)
    for label in np.argsort(peaks, kind="stable"):
        if label in evidence.shot_labels or widest[label] < labeler.no_gap:
            continue
        # Where the other borders are wide, a wide one says little, and the peak must be far lower.
        neighbour = borders[label].argmax()
        others = np.setdiff1d(labels, [label, neighbour])
        usual = np.quantile(widest[others], 0.25) if len(others) else np.inf
        bar = labeler.sure if widest[label] > 4 * usual else peaks.max() / 2
        # The new classes take in too much to count, unless the border is unmistakably no gap.
        is_split = widest[label] > 4 * labeler.no_gap
        probabilities = _known(evidence, discounted=is_split)[:, label]
        across = probabilities[labels == neighbour].mean()
        contrast = probabilities[labels == label].mean() - across
        if peaks[label] < bar and contrast < labeler.least_contrast:
            return int(label)
    return None
