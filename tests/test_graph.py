import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import softmax

from cidatf.training.graph import Graph, embed, nearest
from cidatf.training.graph_labels import Evidence, spread_labels


def clusters(sizes, width=8):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    noise = np.random.default_rng(0).normal(size=(len(labels), width))
    return embed(noise + 6 * np.eye(len(sizes), width)[labels]), labels


@pytest.mark.parametrize(("size", "recall"), [(100, 1.0), (4500, 0.95)])
def test_neighbours_match_brute_force(size, recall):
    points, _ = clusters([size] * 3)
    rows, _ = nearest(points, 5)
    expected = np.argsort(cdist(points[:200], points), axis=1)[:, 1:6]
    found = [len(set(a) & set(b)) / 5 for a, b in zip(rows, expected, strict=False)]
    assert np.mean(found) >= recall


def test_a_point_among_its_copies_is_not_its_own_neighbour():
    rows, _ = nearest(np.ones((6, 2), np.float32), 3)
    assert (rows != np.arange(6)[:, None]).all()


def spread(sizes):
    """Classes 0 to 2 are known, and 3 and 4 new. The parent takes class 3 for a doubtful 0."""
    points, labels = clusters(sizes)
    logits = np.array([[4, 0, 0], [0, 4, 0], [0, 0, 4], [1, 0, 0], [0, 0, 0]])[labels]
    logits = logits + np.random.default_rng(1).normal(size=logits.shape) / 3
    shots = np.array([np.flatnonzero(labels == c)[0] for c in (3, 4)])
    evidence = Evidence(softmax(logits, axis=1), shots, np.array([3, 4]), 5)
    return spread_labels(Graph(points, 10), evidence), labels


def test_rare_classes_stay_rare():
    scores, labels = spread([300, 300, 300, 20, 30])
    assert (scores.argmax(axis=1) == labels).mean() > 0.99


def test_a_class_that_the_target_lacks_gets_no_members():
    scores, labels = spread([0, 200, 200, 200, 200])
    assert not scores[:, 0].any()
    assert (scores.argmax(axis=1) == labels).mean() > 0.99
