import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import log_softmax, logsumexp

from cidatf.checks.scores import accuracies
from cidatf.learn.training import losses, sampling

seeds = st.integers(0, 10_000)


def normal(seed, *shape):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


@given(seeds, st.sampled_from([0.0, 0.1]))
def test_cross_entropy(seed, smoothing):
    logits, labels = 5 * normal(seed, 6, 4), np.arange(6) % 4
    logs = log_softmax(logits, axis=1)
    expected = -(1 - smoothing) * logs[np.arange(6), labels].mean() - smoothing * logs.mean()
    assert float(losses.cross_entropy(logits, labels, smoothing)) == pytest.approx(expected, 1e-4)
    assert float(losses.unknown_cross_entropy(logits)) == pytest.approx(-logs[:, 3].mean(), 1e-4)


@given(seeds)
def test_squared_distance(seed):
    first, second = normal(seed, 2, 5, 3)
    expected = np.mean(np.linalg.norm(first - second, axis=1) ** 2)
    assert float(losses.squared_distance(first, second)) == pytest.approx(expected, 1e-4)


@given(seeds)
def test_contrastive(seed):
    first, second = normal(seed, 2, 5, 3)
    points = np.concatenate([first, second])
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    terms = [
        logsumexp(np.delete(points, i, axis=0) @ point / 0.2) - point @ points[(i + 5) % 10] / 0.2
        for i, point in enumerate(points)
    ]
    assert float(losses.contrastive(first, second, 0.2)) == pytest.approx(np.mean(terms), 1e-4)


def test_balanced_sampling_evens_out_a_rare_class():
    labels = np.array([0] * 99 + [2])
    drawn = labels[sampling.balanced(labels, 4000, np.random.default_rng(0))]
    assert (drawn == 2).mean() == pytest.approx(0.5, abs=0.03)


def test_accuracies_by_hand():
    truth, predicted = (np.array(list(text), object) for text in ("aaaabc", "aaabba"))
    scores = accuracies(predicted, truth, ["c", "b", "a", "d"], ["b", "c"])
    assert scores.pop("by_class") == {"a": 0.75, "b": 1, "c": 0}
    assert scores == pytest.approx(
        {
            "all": 4 / 6,
            "all_class_mean": 1.75 / 3,
            "shared": 0.75,
            "shared_class_mean": 0.75,
            "private": 0.5,
            "private_class_mean": 0.5,
        }
    )
