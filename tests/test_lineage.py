"""What a model keeps from upgrade to upgrade: labels, examples of no class, and its size."""

import numpy as np
import pytest

import cidatf
from cidatf.model.replay import ReplayGaussians
from cidatf.recipes import REPLAY
from tests.support import QUICK, model_of
from tests.textures import textures

LEARN = QUICK | {"effort": 0.2}


def gaussians(centre, seed, labeled=False):
    rng = np.random.default_rng(seed)
    return ReplayGaussians.fit(rng.normal(centre, 1, (90, 12)), np.zeros(90, int), rng, labeled)


def test_a_domain_that_repeats_adds_no_gaussian_and_others_are_bounded():
    same = many = gaussians(0, 0)
    for seed in range(1, 21):
        same, many = same.updated(gaussians(0, seed)), many.updated(gaussians(3 * seed, seed))
    assert (len(same), len(many)) == (1, REPLAY.most_a_class)
    assert np.square(same.axes.astype("f4")).sum() == pytest.approx(12, rel=0.15)


def test_given_labels_stay_apart_from_pseudo_labels_and_weigh_more():
    both = gaussians(0, 0, labeled=True).updated(gaussians(0, 1))
    assert both.labeled.tolist() == [True, False] and both.weights[0] > 2 * both.weights[1]


def test_later_upgrades_make_the_network_no_deeper_and_keep_the_shots(photo_base):
    run, depths = photo_base, []
    for new in (4, 5, 6):
        data = {"target": textures(range(new + 1), 8, style=1), "new_classes": [new]}
        run = cidatf.upgrade(run, output_dir=str(new), **data, **LEARN)
        depths.append(len(cidatf.load(run).classifier.weights()))
    assert len(set(depths)) == 1 and run.metrics["test"]["after"]["all"] > 0.9
    replay = model_of(run).memory.replay
    assert set(replay.labels[replay.labeled]) == set(range(7))
    parent = cidatf.evaluate(run, data["target"], quiet=True)["parent"]["classes"]
    assert parent["6"]["recall"] == 0 and parent["5"]["recall"] > 0.8


def test_rejected_examples_are_flagged_in_this_model_and_in_later_ones(photo_base):
    known, junk = (textures(classes, 15, style=1)[0] for classes in (range(4), [5]))
    target, examples = np.concatenate([known, junk]), textures([5], 3, style=1, seed=1)[0]
    first = cidatf.upgrade(photo_base, target=target, reject=examples, output_dir="a", **LEARN)
    second = cidatf.upgrade(first, target=target, output_dir="b", **LEARN)
    alone = cidatf.upgrade(photo_base, reject=examples, output_dir="c", **LEARN)
    for run in (first, second, alone):
        assert (cidatf.predict(run, junk).unknown == 1).all()
        assert cidatf.predict(run, known).unknown.max() < 1


def test_a_shot_cannot_also_be_rejected(photo_base):
    shots = textures([4], 1)
    with pytest.raises(cidatf.InputError, match="is in --reject too"):
        cidatf.upgrade(photo_base, shots=shots, reject=shots[0], output_dir="run", **QUICK)
