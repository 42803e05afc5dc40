import dataclasses

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import softmax

from cidatf.learn.labeling.evidence import ABSTAINS, Evidence, PseudoLabels
from cidatf.learn.labeling.graph import embed, nearest
from cidatf.learn.labeling.labelers import left_out_labels, pseudo_label
from cidatf.learn.labeling.shift import novelty
from cidatf.recipes import GraphLabeler, MixtureLabeler, NearestGuideLabeler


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


def test_an_image_that_no_seed_reaches_does_not_become_class_0():
    """The parent takes the last cluster, an island, for a doubtful 2."""
    points, labels = clusters([200, 200, 200, 30])
    logits = np.array([[6, 0, 0], [0, 6, 0], [0, 0, 6], [0, 0, 1]])[labels]
    evidence = Evidence(points, 3, probabilities=softmax(logits, axis=1))
    assert set(pseudo_label(GraphLabeler(), evidence).labels[labels == 3]) == {2}


def test_a_graph_that_overturns_sure_answers_is_not_followed():
    """Clusters follow the light, and not the class."""
    points, _ = clusters([200] * 3)
    labels = np.random.default_rng(0).integers(3, size=600)
    evidence = Evidence(points, 3, probabilities=softmax(5 * np.eye(3)[labels], axis=1))
    pseudo = pseudo_label(GraphLabeler(), evidence)
    assert (pseudo.labels == labels).all() and pseudo.is_tentative


def moved(sizes, shift, shots=(), junk=0):
    """Features of a domain that has moved as a whole. Classes 0 to 2 are known; junk is -1."""
    rng, width = np.random.default_rng(0), 48
    common, *means = rng.normal(size=(len(sizes) + 1, width)) * [[2], *[[0.7]] * len(sizes)]
    means, labels = np.array(means) + common, np.repeat(np.arange(len(sizes)), sizes)
    features = means[labels] + rng.normal(size=(len(labels), width)) / 2
    features += shift * rng.normal(size=width)
    features = np.vstack([features, 2 * rng.normal(size=(junk, width))]).astype("f4")
    rows = np.array([np.flatnonzero(labels == c)[i] for i, c in enumerate(shots)], int)

    def logits(points):
        return (points - means[:3].mean(axis=0)) @ (means[:3] - means[:3].mean(axis=0)).T / 4

    axes = (rng.normal(size=(3, 16, width)) / 8).astype("f4")
    known = means[:3].astype("f4"), axes, logits(means[:3])
    probabilities = softmax(logits(features), axis=1)
    evidence = Evidence(features, len(sizes), rows, labels[rows], probabilities, *known)
    return evidence, np.append(labels, [ABSTAINS] * junk)


@pytest.mark.parametrize(
    "sizes", [[60, 60, 60, 60], [200, 15, 15, 30], [0, 80, 80, 80], [8, 8, 8, 8]]
)
def test_a_shift_longer_than_any_step_between_classes_loses_no_class(sizes):
    evidence, labels = moved(sizes, shift=1.5, shots=[3])
    given = pseudo_label(MixtureLabeler(), evidence).labels
    assert min((given[labels == c] == c).mean() for c in set(labels)) > 0.8


def test_junk_gets_no_class_and_costs_none():
    evidence, labels = moved([60] * 4, shift=0.5, shots=[3], junk=25)
    assert (pseudo_label(MixtureLabeler(), evidence).labels == labels).all()


def test_an_example_of_no_class_takes_its_like_out():
    evidence, labels = moved([60] * 4, shift=0.5)
    evidence = dataclasses.replace(evidence, num_classes=3, rejects=evidence.features[-3:])
    given = pseudo_label(MixtureLabeler(), evidence).labels
    assert (given == np.where(labels == 3, ABSTAINS, labels)).mean() > 0.95


def test_a_domain_that_was_met_before_is_not_novel_in_any_shares():
    for sizes in ([50, 50, 50], [140, 5, 5]):
        near, far = (moved(sizes, shift)[0] for shift in (0, 0.5))
        assert novelty(near.features, near.class_means) < 0.01
        assert novelty(far.features, far.class_means) > 0.2


def test_a_shot_that_is_left_out_does_not_know_its_label():
    evidence, labels = moved([60] * 4, shift=0.5, shots=[0, 0, 1, 1, 2, 2, 3])
    wrong = np.array([1, 0, 1, 1, 2, 2, 3])
    picks, given = left_out_labels(
        MixtureLabeler(), dataclasses.replace(evidence, shot_labels=wrong)
    )
    assert sorted(picks) == list(range(6))
    assert (given == labels[evidence.shot_rows[picks]]).all()


@pytest.mark.parametrize("labeler", [GraphLabeler(), MixtureLabeler(), NearestGuideLabeler()])
def test_any_labeller_takes_the_same_evidence_in_any_order(labeler):
    evidence, labels = moved([60] * 3, shift=0)
    if isinstance(labeler, GraphLabeler):
        evidence = dataclasses.replace(evidence, features=embed(evidence.features))
    for order in (np.arange(180), np.random.default_rng(0).permutation(180)):
        assert (pseudo_label(labeler, evidence.take(order)).labels == labels[order]).mean() > 0.99


def test_confident_samples_are_chosen_class_by_class_and_never_where_it_abstains():
    labels = np.array([0] * 10 + [1] * 2 + [ABSTAINS])
    confidence = np.array([1, 9, 2, 8, 3, 4, 5, 6, 7, 0, -5, -4, 99])
    assert PseudoLabels(labels, confidence).most_confident(0.2).tolist() == [1, 3, 11]


def test_a_new_class_leaves_the_cluster_that_its_odd_shot_lies_in():
    """The shot of class 2 lies among the 0s, and the shots' network is misled too."""
    points, labels = clusters([400, 400, 400])
    known = softmax(np.array([[4, 0], [0, 4], [0, 1]])[labels], axis=1)
    likeness = points @ points[0]
    new = np.where(labels == 2, 0.2, 0.6 * (likeness > np.quantile(likeness, 0.9)))[:, None]
    evidence = Evidence(points, 3, np.array([0]), np.array([2]), known, new_probabilities=new)
    assert (pseudo_label(GraphLabeler(), evidence).labels == labels).mean() > 0.98


def stained(shots):
    """Two classes differ a little along one axis, and two stains much along another."""
    rng, labels = np.random.default_rng(0), np.arange(400) % 2
    means, stain = np.eye(24, dtype="f4")[0] * [[-1], [1]] + 3, 4 * np.eye(24)[1]
    features = means[labels] + stain * rng.choice([-1, 1], (400, 1)) + rng.normal(0, 0.5, (400, 24))
    axes = np.tile(np.vstack([stain, 0.5 * np.eye(24)[[0, *range(2, 16)]]]), (2, 1, 1))
    known = means.astype("f4"), axes.astype("f4"), 2 * np.eye(2)
    probabilities = softmax((features[:, :1] - 3) * [-1, 1], axis=1)
    rows = np.arange(shots)
    return Evidence(features.astype("f4"), 2, rows, labels[rows], probabilities, *known), labels


def test_where_clusters_follow_the_stain_the_parents_answers_stand_and_are_doubted():
    evidence, _ = stained(shots=0)
    pseudo, clear = (pseudo_label(MixtureLabeler(), e) for e in (evidence, moved([60] * 3, 1)[0]))
    assert (pseudo.labels == evidence.probabilities.argmax(axis=1)).mean() > 0.97
    assert pseudo.doubt > 0.2 > 0.02 > clear.doubt and pseudo.trust < 0.5 < clear.trust


def test_labels_outrank_a_past_in_which_the_classes_looked_like_each_other():
    evidence, labels = stained(shots=20)
    swapped = dataclasses.replace(evidence, shot_labels=1 - evidence.shot_labels)
    assert (pseudo_label(MixtureLabeler(), swapped).labels == 1 - labels).mean() > 0.9
