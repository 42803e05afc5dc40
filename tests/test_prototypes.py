import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from cidatf.model.prototypes import Prototypes, PrototypeScores
from cidatf.model.replay import ReplayGaussians
from tests.support import digits


def blobs(seed=0, count=600, width=4):
    rng = np.random.default_rng(seed)
    labels = np.arange(count) % 3
    spread = rng.normal(size=(count, width)) @ rng.normal(size=(width, width)) / 2
    return (spread + 6 * np.eye(3, width)[labels]).astype(np.float32), labels


def shrunk(covariance):
    width = len(covariance)
    return 0.9 * covariance + (0.1 * np.trace(covariance) / width + 1e-4) * np.eye(width)


@given(st.integers(0, 99), st.integers(1, 600))
def test_streamed_moments_match_numpy_for_any_batch_size(seed, size):
    features, labels = blobs(seed)
    batches = ((features[i : i + size], labels[i : i + size]) for i in range(0, 600, size))
    prototypes = Prototypes.estimate(batches, 3, 4)
    own = [np.cov(features[labels == c].T, bias=True) for c in range(3)]
    for c in range(3):
        expected = shrunk((200 * own[c] + 2 * np.mean(own, axis=0)) / 202)
        np.testing.assert_allclose(prototypes.means[c], features[labels == c].mean(0), atol=1e-4)
        np.testing.assert_allclose(prototypes.covariances[c], expected, atol=1e-4)
    overall = shrunk(np.cov(features.T, bias=True))
    np.testing.assert_allclose(prototypes.global_covariance, overall, atol=1e-4)


def test_scores_are_tempered_gaussian_log_densities():
    features, labels = blobs()
    prototypes = Prototypes.estimate([(features, labels)], 3, 4)
    scores = PrototypeScores(3, 4)
    scores.follow(prototypes, features[:200])
    gaussians = map(scipy.stats.multivariate_normal, prototypes.means, prototypes.covariances)
    expected = np.stack([gaussian.logpdf(features) for gaussian in gaussians], axis=1)
    temperature = np.median(np.diff(np.sort(expected[:200]))[:, -1]) / 3
    assert temperature > 1
    np.testing.assert_allclose(scores(features) * temperature, expected, rtol=1e-3, atol=1e-3)


def test_proxies_follow_their_class():
    prototypes = Prototypes.estimate([blobs()], 3, 4)
    features, labels = prototypes.sample(30_000, np.random.default_rng(0))
    for c in range(3):
        members = features[labels == c]
        np.testing.assert_allclose(members.mean(axis=0), prototypes.means[c], atol=0.06)
        np.testing.assert_allclose(np.cov(members.T), prototypes.covariances[c], atol=0.08)


def test_negatives_obey_algorithm_1():
    prototypes = Prototypes.estimate([blobs()], 3, 4)
    negatives, accepted = prototypes.negatives(500, 3.0, np.random.default_rng(0))
    densities, thresholds = [], []
    for mean, covariance in zip(prototypes.means, prototypes.covariances, strict=True):
        values, vectors = np.linalg.eigh(covariance)
        gaussian = scipy.stats.multivariate_normal(mean, covariance)
        thresholds.append(gaussian.logpdf(mean + 3 * values[-1] ** 0.5 * vectors[:, -1]))
        densities.append(gaussian.logpdf(negatives))
    likeliest = np.argmax(densities, axis=0)
    assert (np.max(densities, axis=0) < np.take(thresholds, likeliest) + 1e-3).all()
    assert len(negatives) == 500
    assert 0.2 < accepted < 0.95


def test_the_search_for_negatives_is_bounded():
    prototypes = Prototypes.estimate([blobs()], 3, 4)
    negatives, accepted = prototypes.negatives(10, 1e6, np.random.default_rng(0))
    assert (negatives.shape, accepted) == ((10, 4), 0.0)


def test_one_sample_a_class_in_many_dimensions_stays_finite():
    features = np.random.default_rng(0).normal(size=(2, 100))
    prototypes = Prototypes.estimate([(features, np.arange(2))], 2, 100)
    assert np.isfinite(prototypes.sample(4, np.random.default_rng(0))[0]).all()


@pytest.mark.parametrize(("each", "fitted"), [(1, False), (19, False), (30, True), (100, True)])
def test_replay_gaussians_hold_no_image(each, fitted):
    images, labels = digits("01", each=each)
    replay = ReplayGaussians.fit(images, labels.astype(int), np.random.default_rng(0), True)
    assert set(replay.labels) == ({0, 1} if fitted else set())
    if fitted:
        drawn, classes = replay.sample(200, np.random.default_rng(0))
        distances = cdist(drawn.reshape(200, -1), images.reshape(len(images), -1))
        assert distances.min() > 50
        assert (labels[distances.argmin(axis=1)].astype(int) == classes).mean() > 0.95
