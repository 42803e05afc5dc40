import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import softmax

from cidatf.labeling.evidence import ABSTAINS, Evidence, PseudoLabels
from cidatf.labeling.graph import embed, nearest
from cidatf.labeling.labelers import pseudo_label
from cidatf.recipes import ClassMeanLabeler, GraphLabeler, NearestGuideLabeler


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
    evidence = Evidence(points, 5, shots, np.array([3, 4]), softmax(logits, axis=1))
    return pseudo_label(GraphLabeler(), evidence).labels, labels


def test_rare_classes_stay_rare():
    given, labels = spread([300, 300, 300, 20, 30])
    assert (given == labels).mean() > 0.99


def test_a_class_that_the_target_lacks_gets_no_members():
    given, labels = spread([0, 200, 200, 200, 200])
    assert 0 not in given
    assert (given == labels).mean() > 0.99


@pytest.mark.parametrize("labeler", [GraphLabeler(), ClassMeanLabeler(), NearestGuideLabeler()])
def test_any_labeller_takes_the_same_evidence_in_any_order(labeler):
    points, labels = clusters([60] * 3)
    means = np.stack([points[labels == label].mean(axis=0) for label in range(3)])
    for order in (np.arange(180), np.random.default_rng(0).permutation(180)):
        probabilities = softmax(4 * points[order] @ means.T, axis=1)
        evidence = Evidence(points[order], 3, probabilities=probabilities, class_means=means)
        assert (pseudo_label(labeler, evidence).labels == labels[order]).mean() > 0.99


def test_confident_samples_are_chosen_class_by_class_and_never_where_it_abstains():
    labels = np.array([0] * 10 + [1] * 2 + [ABSTAINS])
    confidence = np.array([1, 9, 2, 8, 3, 4, 5, 6, 7, 0, -5, -4, 99])
    assert PseudoLabels(labels, confidence).most_confident(0.2).tolist() == [1, 3, 11]
