"""Each baseline's defining mechanism, and the protocol that they share."""

import re

import keras
import numpy as np
import pytest
import scipy.special
import scipy.stats
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import cidatf
from cidatf.learn.adaptation.target import Target
from cidatf.learn.training.stages import Session
from cidatf.model.folder import ModelFolder
from cidatf.recipes import OpenSetRecipe
from cidatf.research.baselines import dann, osbp, shot, sta, uan
from cidatf.research.baselines.open_set import ask_oracle
from cidatf.research.baselines.open_set_job import OpenSetJob
from tests.support import QUICK, same_arrays, weights
from tests.textures import textures

RNG = np.random.default_rng(0)
LOGITS = RNG.normal(0, 2, (12, 5)).astype("f4")


@pytest.fixture
def job(photo_base):
    parent = ModelFolder(photo_base).model()
    images, labels = parent.memory.replay.sample(40, np.random.default_rng(0))
    target = Target.of(images + 1, images[:1], np.array([4], np.int32), ("4",), (images, labels))
    return OpenSetJob(parent, target, OpenSetRecipe(0.1, 100), Session(effort=0.1))


def on_features(job):
    """A batch of features in place of images, so that each row has a gradient of its own."""
    job.features = lambda batch: (batch["source"], batch["target"])
    source, target = np.random.default_rng(1).normal(size=(2, 32, 128)).astype("f4")
    rest = {"labels": tf.range(32) % 4, "reversal": tf.fill([32], 0.5), "progress": tf.ones(32)}
    return {"source": tf.constant(source), "target": tf.constant(target), **rest}


def pull(update, name, batch):
    """The gradient with which training moves each target row."""
    with tf.GradientTape() as tape:
        tape.watch(batch["target"])
        loss = update.losses(batch)[name]
    return tape.gradient(loss, batch["target"], unconnected_gradients="zero").numpy()


def change_by_descent(update, name, batch):
    """How the loss changes when the target's features take a small step of training."""
    step = pull(update, name, batch)
    moved = batch | {"target": batch["target"] - 0.1 * step / np.linalg.norm(step)}
    return float(update.losses(moved)[name] - update.losses(batch)[name])


@pytest.mark.parametrize(
    ("method", "name"), [(dann, "domain"), (osbp, "boundary"), (sta, "domain"), (uan, "domain")]
)
def test_the_encoder_raises_the_loss_that_its_adversary_lowers(job, method, name):
    batch, update = on_features(job), method.stages(job)[-1].updates[-1]
    # The weights of STA and UAN are not differentiated, so they must not move with the step.
    if method in (sta, uan):
        for variable in [*job.judge.weights, *job.known_head.weights]:
            variable.assign(0 * variable)
    if method is uan:
        job.judge = lambda _: tf.linspace(-3.0, 3.0, 32)[:, None]
    assert change_by_descent(update, name, batch) > 0
    assert job.encoder in update.networks
    with tf.GradientTape() as tape:
        before = update.losses(batch)[name]
    gradients = tape.gradient(before, update.variables)
    for variable, gradient in zip(update.variables, gradients, strict=True):
        if gradient is not None:
            variable.assign_sub(1e-3 * gradient)
    assert update.losses(batch)[name] < before


def test_osbp_holds_the_unknown_probability_against_one_half():
    unknown = scipy.special.softmax(LOGITS, axis=1)[:, -1]
    expected = -np.mean(0.5 * np.log(unknown) + 0.5 * np.log(1 - unknown))
    assert float(osbp.boundary_loss(tf.constant(LOGITS))) == pytest.approx(expected, 1e-5)


def test_osbps_reversal_is_whole_from_the_first_step(job):
    batch, (update,) = on_features(job), osbp.stages(job)[0].updates
    first = pull(update, "boundary", batch | {"reversal": tf.zeros(32)})
    assert first.any() and np.array_equal(first, pull(update, "boundary", batch))


def test_sta_aligns_the_known_and_teaches_the_strangest_as_unknown(job):
    batch = on_features(job)
    is_known = batch["target"].numpy()[:, 0] > 0
    strangest = batch["target"].numpy()[:, 0].argsort().argsort() < 2
    job.judge = keras.Sequential([keras.Input((128,)), keras.layers.Dense(1, use_bias=False)])
    job.judge.set_weights([1e5 * np.eye(128, 1)])
    adapt = sta.stages(job)[-1].updates[-1]
    for name, rows in (("domain", is_known), ("entropy", is_known), ("unknown", strangest)):
        assert (pull(adapt, name, batch).any(axis=1) == rows).all()
    assert not pull(adapt, "unknown", batch | {"progress": tf.fill([32], 0.75)}).any()


def test_sta_separates_by_the_extremes_of_its_one_against_all_scores(job):
    batch, separate = on_features(job), sta.stages(job)[-1].updates[0]
    one_against_all = separate.networks[2]
    order = one_against_all(batch["target"]).numpy().max(axis=1).argsort()
    verdicts = scipy.special.expit(job.judge(batch["target"]).numpy()[order, 0])
    expected = -np.log(verdicts[-2:]).mean() - np.log(1 - verdicts[:2]).mean()
    assert float(separate.losses(batch)["separation"]) == pytest.approx(expected, 1e-4)


def test_uan_weighs_each_image_by_its_transferability(job):
    batch, (update,) = on_features(job), uan.stages(job)[0].updates
    critic, expected = update.networks[2], 0
    for side, sign, temperature in (("source", -1, 10), ("target", 1, 1)):
        probabilities = scipy.special.softmax(
            job.known_head(batch[side])[:, :-1] / temperature, axis=1
        )
        familiarity = scipy.special.expit(job.judge(batch[side])[:, 0])
        share = sign * (familiarity - scipy.stats.entropy(probabilities, base=4, axis=1))
        right = scipy.special.expit(-sign * critic(batch[side])[:, 0])
        expected -= np.average(np.log(right), weights=share - share.min())
    assert float(update.losses(batch)["domain"]) == pytest.approx(expected, 1e-3)
    assert not pull(update, "familiarity", batch).any()


def test_shot_maximises_information_over_the_known_images():
    labels = np.array([0, 1, 2, 3, 4, 0, 1, 2, -1, -1, -1, -1])
    probabilities = scipy.special.softmax(LOGITS[:8], axis=1)
    expected = {
        "entropy": scipy.stats.entropy(probabilities, axis=1).mean(),
        "diversity": -scipy.stats.entropy(scipy.special.softmax(LOGITS, axis=1).mean(axis=0)),
        "pseudo_labels": -np.log(probabilities[range(8), labels[:8]]).mean(),
    }
    losses = shot.information_losses(tf.constant(LOGITS), tf.constant(labels))
    assert {name: float(loss) for name, loss in losses.items()} == pytest.approx(expected, 1e-4)


def test_shot_corrects_a_biased_head_by_centroids_and_rejects_by_entropy():
    truth = np.arange(60) % 2
    features = 5 * np.eye(2)[truth] + RNG.normal(0, 0.3, (60, 2))
    biased = np.array([[0.9, 0.1], [0.6, 0.4]])[truth]
    assert (shot.centroid_labels(features, biased) == truth).all()
    assert (shot.unknown_by_entropy(biased)[0] == truth).all()


def test_shot_moves_the_encoder_under_a_frozen_head(job):
    before = job.classifier.weights()
    job.session.run(*shot.stages(job))
    changed = {n for n, after in job.classifier.weights().items() if (after != before[n]).any()}
    assert "features.kernel" in changed
    assert not [name for name in changed if name.startswith("level")]


@given(st.lists(st.integers(-1, 4), min_size=1, max_size=400), st.floats(0.01, 0.3))
def test_the_oracle_labels_flagged_images_of_new_classes_evenly(truth, share):
    truth, flagged = np.array(truth), np.arange(0, len(truth), 2)
    asked = ask_oracle(flagged, truth, range(2, 5), share, np.random.default_rng(0))
    assert set(asked) <= set(flagged) and len(set(asked)) == len(asked)
    given, available = (
        np.array([np.sum(truth[r] == c) for c in (2, 3, 4)]) for r in (asked, flagged)
    )
    assert len(asked) == given.sum() == min(int(share * len(flagged)), available.sum())
    assert ((given == available) | (given >= given.max() - 1)).all()


@pytest.mark.parametrize("method", ["dann", "osbp", "sta", "uan", "shot"])
@pytest.mark.slow
def test_a_baseline_learns_new_classes_and_is_marked_oracle(photo_base, method, capsys):
    source = {} if method == "shot" else {"source": textures(range(4), 20)}
    options = QUICK | {"effort": 0.3, "quiet": False, "method": method, **source}
    data = {"target": textures(range(6), 20, style=1), "new_classes": ["4", "5"]}
    # DANN's threshold is for its own source model. One with smoothed labels is never so sure.
    own = {"backbone": photo_base.with_name("own.keras"), "shared_classes": [*"0123"]}
    start = own if method == "dann" else {"model": photo_base}
    metrics = cidatf.upgrade(output_dir="run", **start, **data, **options).metrics
    said = capsys.readouterr().out
    assert metrics["method"] == f"oracle_{method}" and f"oracle_{method}" in said
    assert metrics["test"]["images"] == 118 - int(re.search(r"oracle labels (\d+)", said)[1])
    assert metrics["test"]["after"]["shared"] > 0.7
    assert metrics["test"]["after"]["private"] > 0.4


def test_without_its_oracle_a_baseline_reads_no_target_label(photo_base):
    images, labels = textures(range(6), 10, style=1)
    options = QUICK | {"shots": textures([4, 5], 1, style=1), "method": "shot", "oracle_share": 0}
    for name, target in (("labeled", (images, labels)), ("unlabeled", images)):
        run = cidatf.upgrade(photo_base, target=target, output_dir=name, **options)
    assert run.metrics["method"] == "shot"
    assert same_arrays(weights("labeled"), weights("unlabeled"))
    with pytest.raises(cidatf.InputError, match="--oracle_share=0 does without"):
        cidatf.upgrade(
            photo_base, target=images, output_dir="no", **options | {"oracle_share": 0.1}
        )
