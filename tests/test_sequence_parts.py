import itertools

import numpy as np
import pytest
import scipy.optimize
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.special import expit, softmax
from scipy.stats import entropy

from cidatf.checks.sequence import neighbour_agreement, summarise
from cidatf.config.learning import FollowConfig
from cidatf.data.augmentation import Augmentation
from cidatf.learn.adaptation.target import Target
from cidatf.learn.f2l import losses
from cidatf.learn.f2l.alignment import ALIGNMENTS, Adaptation
from cidatf.learn.f2l.follow import Follower
from cidatf.learn.f2l.memory import ImageMemory
from cidatf.learn.inputs.recipe import follow_recipe
from cidatf.learn.training.losses import domain_loss
from cidatf.learn.training.stages import Session
from cidatf.model.folder import ModelFolder
from cidatf.research.baselines.grcl import project
from tests.support import digits
from tests.test_losses import normal, seeds


def test_the_four_scores_against_a_matrix_worked_by_hand():
    generalist = [[0.9, 0.1, 0.2], [0.8, 0.7, 0.3], [0.6, 0.4, 0.5]]
    specialist = [[0.9, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 0.8]]
    expected = {"APA": 0.7, "ALA": 0.5, "AHA": 0.6, "ADiA": -0.4}
    assert summarise(generalist, specialist) == pytest.approx(expected)
    generalist[1][0] = None
    assert summarise(generalist, specialist) == pytest.approx(expected | {"AHA": None})


@given(seeds)
def test_mutual_information(seed):
    first, second = 3 * normal(seed, 2, 20, 4)
    joint = softmax(first, axis=1).T @ softmax(second, axis=1) / 20
    joint = (joint + joint.T) / 2
    expected = 2 * entropy(joint.sum(axis=0)) - entropy(joint.ravel())
    assert float(losses.mutual_information(first, second)) == pytest.approx(expected, abs=1e-4)


@given(seeds)
def test_mmd_coral_and_the_discriminators_losses(seed):
    source, target = normal(seed, 8, 3), 2 * normal(seed + 1, 6, 3) + 1
    scale = cdist(source, source, "sqeuclidean").mean()

    def kernel(a, b):
        squares = cdist(a, b, "sqeuclidean") / scale
        return sum(np.exp(-squares / 2.0**power).mean() for power in range(-2, 3))

    mmd = kernel(source, source) + kernel(target, target) - 2 * kernel(source, target)
    coral = np.linalg.norm(np.cov(source.T) - np.cov(target.T)) ** 2 / (4 * 3**2)
    domains = -(np.log(expit(source[:, 0])).mean() + np.log(expit(-target[:, 0])).mean()) / 2
    assert float(losses.mmd(source, target)) == pytest.approx(mmd, 1e-3)
    assert float(losses.coral(source, target)) == pytest.approx(coral, 1e-3)
    assert float(domain_loss(source, target)) / 2 == pytest.approx(domains, 1e-3)


@given(seeds, st.booleans())
def test_grcls_projection_matches_a_solver(seed, twins):
    gradient, *constraints = normal(seed, 3, 5)
    constraints = np.stack([constraints[0]] * 2 if twins else constraints)
    amounts, _ = scipy.optimize.nnls(constraints.T, -gradient)
    projected = project(tf.constant(gradient), tf.constant(constraints)).numpy()
    np.testing.assert_allclose(projected, gradient + amounts @ constraints, atol=1e-4)
    assert (constraints @ projected > -1e-4).all()


@given(st.lists(st.integers(1, 40), min_size=1, max_size=6), st.integers(1, 30), st.integers(1, 90))
def test_the_memory_keeps_its_limits_and_shares_the_cap_evenly(sizes, size, cap):
    memory = ImageMemory(
        np.zeros(
            (
                0,
                1,
            )
        ),
        np.zeros(0, int),
        np.zeros(0, int),
    )
    for domain, count in enumerate(sizes):
        labels = np.arange(count)
        images = labels[:, None].astype(np.uint8)
        memory = memory.updated(images, labels, domain, size, cap, np.random.default_rng(domain))
    offered, kept = np.minimum(sizes, size), np.bincount(memory.domains, minlength=len(sizes))
    assert len(memory) == min(cap, offered.sum())
    assert all(k == o or kept.max() - 1 <= k < o for k, o in zip(kept, offered, strict=True))
    np.testing.assert_array_equal(memory.images[:, 0], memory.labels)
    replayed, held_out = memory.split()
    assert (len(held_out), len(replayed)) == ((kept // 10).sum(), (kept - kept // 10).sum())


def test_neighbour_agreement_falls_on_a_domain_that_the_model_misreads(base):
    classifier, images = ModelFolder(base).model().classifier, digits("012")[0]
    assert neighbour_agreement(classifier, images) > 0.9
    assert neighbour_agreement(classifier, np.rot90(images, axes=(1, 2))) < 0.8


def adaptation(base, images, alignment):
    session, config = (
        Session(effort=0.1),
        FollowConfig(source="", output_dir="x", alignment=alignment),
    )
    recipe = follow_recipe(config, pretrained=False)
    state = Follower(recipe, None, session).from_model(ModelFolder(base).model())
    specialist = state.specialist.classifier.copy()
    return Adaptation(
        "test", state, specialist, Target.unlabeled(images), Augmentation(()), recipe, session
    )


def test_gradient_reversal_and_inverted_labels_both_oppose_the_discriminator(base):
    for alignment, sign in (("grl", -1), ("adda", 1)):
        job = adaptation(base, np.rot90(digits("012")[0], axes=(1, 2)), alignment)
        stage = ALIGNMENTS[alignment](job)
        batch = {
            name: tf.cast(values[:128], tf.float32)
            for name, values in stage.prepare(0, np.random.default_rng(0)).items()
        }
        name = "discriminator" if alignment == "grl" else "inverted_labels"
        trainer, weights = stage.trainer(stage.updates), job.discriminator.get_weights()
        before = trainer.train_step(batch)
        moved = job.discriminator.get_weights()
        job.discriminator.set_weights(weights)
        against_the_old = stage.updates[0].losses(batch)
        assert sign * against_the_old[name] < sign * before[name]
        job.discriminator.set_weights(moved)
        assert stage.updates[0].losses(batch)["discriminator"] < against_the_old["discriminator"]


def test_mutual_information_batches_are_even_on_a_skewed_domain(base):
    images = np.concatenate([digits("0")[0], digits("1", each=20)[0]])
    job = adaptation(base, images, "mutual_information")
    data = ALIGNMENTS["mutual_information"](job).prepare(0, np.random.default_rng(0))
    classes = job.classifier.probabilities(data["images"]).argmax(axis=1)
    for first, second in itertools.combinations(np.bincount(classes, minlength=3), 2):
        assert first == pytest.approx(second, rel=0.3)
