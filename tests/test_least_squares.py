"""The ridge regression that sets a classifier on a frozen backbone, and its plain rivals."""

import numpy as np
import pytest

import cidatf
from cidatf.learn.training.least_squares import assign_linear, solve
from cidatf.recipes import LEAST_SQUARES
from tests.support import QUICK, model_of, weights
from tests.textures import textures


@pytest.fixture
def classifier(photo_base):
    """Of six classes, in two levels."""
    return model_of(photo_base).classifier.with_fresh_head(["4", "5"], np.random.default_rng(0))


def test_the_network_gives_the_logits_of_the_linear_map(classifier):
    rng, width = np.random.default_rng(0), classifier.space.shape[0]
    features, kernel, bias = (rng.normal(size=s).astype("f4") for s in ((50, width), (width, 7), 7))
    assign_linear(classifier, features, kernel, bias)
    np.testing.assert_allclose(classifier.logits(features), features @ kernel + bias, atol=1e-3)


def test_its_answers_are_those_of_a_ridge_regression_with_even_classes(classifier):
    rng, labels = np.random.default_rng(0), np.arange(6).repeat([40, 20, 10, 5, 3, 2])
    features, fresh = rng.normal(size=(2, 80, classifier.space.shape[0])).astype("f4")
    solve(classifier, [(features, labels, np.ones(80))])
    weights = np.diag(80 / 6 / np.bincount(labels)[labels])
    design = np.column_stack([features, np.ones(80)])
    penalties = np.append([LEAST_SQUARES.penalty * features.var(axis=0).sum()] * len(features.T), 0)
    system = design.T @ weights @ design + np.diag(penalties)
    solution = np.linalg.solve(system, design.T @ weights @ np.eye(6)[labels])
    expected = (fresh @ solution[:-1] + solution[-1]).argmax(axis=1)
    assert (classifier.labels(fresh) == expected).all()


def test_without_it_gradient_steps_train_the_encoder(photo_base):
    data = {"target": textures(range(5), 8, style=1), "new_classes": ["4"]}
    cidatf.upgrade(photo_base, output_dir="solved", **data, **QUICK)
    cidatf.upgrade(photo_base, output_dir="stepped", without="least_squares", **data, **QUICK)
    solved, stepped = (weights(run)["features_norm.beta"] for run in ("solved", "stepped"))
    assert not solved.any() and stepped.any()


@pytest.mark.parametrize("method", ["nearest_mean", "ridge"])
def test_a_plain_classifier_knows_the_classes_that_have_no_shot(photo_base, method):
    data = {"target": textures(range(6), 8, style=1), "new_classes": ["4", "5"]}
    run = cidatf.upgrade(photo_base, output_dir="run", method=method, **data, **QUICK)
    assert min(run.metrics["test"]["after"]["by_class"].values()) > 0.8
