"""Intervals, audits, comparisons and calibrated confidence."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

import cidatf
from cidatf.checks.estimates import Sample, ranking
from cidatf.learn.confidence import Neighbourhoods, calibrated
from cidatf.learn.labeling import picks
from tests.support import QUICK, digits, model_of, rows_of, true_label
from tests.test_review import filled
from tests.textures import textures, write_textures


@given(st.lists(st.booleans(), min_size=1, max_size=200))
def test_a_plain_sample_gets_wilsons_interval(right):
    expected = scipy.stats.binomtest(sum(right), len(right)).proportion_ci(0.9, "wilson")
    found = Sample.plain(len(right)).share(np.array(right))
    assert found.interval == pytest.approx(list(expected), abs=1e-3)


def test_labels_of_the_whole_folder_leave_no_doubt():
    whole = Sample.stratified(np.array([0, 0, 1, 1]), np.array([2, 2]))
    assert whole.share(np.array([True, False, True, True])) == (0.75, 0.75, 0.75)


def test_audits_are_unbiased_and_their_intervals_hold_the_truth():
    rng = np.random.default_rng(0)
    confidences, differs = rng.uniform(0.5, 1, 1000), rng.random(1000) < 0.15
    first = np.where(differs, rng.random(1000) < 0.65, rng.random(1000) < confidences)
    second, found = first ^ differs, []
    for _ in range(300):
        rows, groups = picks.audit_by_confidence(confidences, 60, rng)
        plain = Sample.stratified(groups[rows], np.bincount(groups)).share(first[rows])
        rows, groups = picks.audit_of_disagreement(differs, 60, rng)
        paired = Sample.stratified(groups[rows], np.bincount(groups))
        found.append(
            [plain, paired.share(first[rows]), paired.difference(first[rows], second[rows])]
        )
    assert differs[rows].sum() == 48
    values, lows, highs = np.transpose(found, (2, 0, 1))
    truth = np.array([first.mean(), first.mean(), first.mean() - second.mean()])
    np.testing.assert_allclose(values.mean(axis=0), truth, atol=0.015)
    assert (((lows <= truth) & (truth <= highs)).mean(axis=0) > 0.86).all()
    assert np.mean(values[:, 2] > 0) > 0.9


def test_one_lucky_image_decides_nothing():
    ours, sample = np.ones(30, bool), Sample.plain(30)
    verdicts = [ranking(sample.difference(ours, np.arange(30) >= lost)) for lost in (0, 1, 8)]
    assert verdicts == ["undecided", "undecided", "better"]


def test_an_audit_of_two_models_from_the_sheet_to_the_verdict(photo_base, capsys):
    """The other model lacks two of the classes, which hold a fifth of the folder."""
    for classes, each in (([0, 1], 60), ([2, 3], 15)):
        images, labels = textures(classes, each)
        write_textures("store", images, labels)
    own = photo_base / "model" / "backbone.keras"
    other = cidatf.train(textures([0, 1], 10), "other", backbone=own, **QUICK | {"effort": 0.2})
    sheet = cidatf.review(photo_base, "store", "out", audit=True, against=other, budget=30)
    assert np.mean([true_label(row) in "23" for row in rows_of(sheet)]) > 0.6
    test = filled(sheet, "mail/audit.csv", delimiter=";")
    scores = cidatf.evaluate(other, test, against=photo_base)
    assert scores["audit"]["images"] == 150 and scores["audit"]["accuracy"] == pytest.approx(0.8)
    assert scores["against"]["verdict"] == "worse" and "Verdict: worse" in capsys.readouterr().out
    assert scores["against"]["difference"] == pytest.approx(-0.2)
    Path(test).write_text(Path(test).read_text().replace("group 1 of", "first"))
    with pytest.raises(cidatf.InputError, match="'drawn_from' was changed"):
        cidatf.evaluate(other, test)
    taught = cidatf.review(photo_base, "store", "lessons", budget=5, quiet=True)
    assert cidatf.evaluate(photo_base, filled(taught, "taught.csv"), quiet=True)["audit"] is None
    assert "no fair sample" in capsys.readouterr().err


@pytest.mark.parametrize("error", [0.05, 0.4])
def test_the_temperature_makes_mean_confidence_fit_the_error_rate(photo_base, error):
    probabilities = softmax(np.random.default_rng(0).normal(0, 2, (200, 4)), axis=1)
    model = calibrated(model_of(photo_base), probabilities, error)
    tempered = np.asarray(model.predictor.tempered(probabilities))
    assert tempered.max(axis=1).mean() == pytest.approx(1 - error, abs=0.005)
    assert (tempered.argmax(axis=1) == probabilities.argmax(axis=1)).all()


def test_labels_that_were_often_missed_raise_the_estimated_error():
    labels, rows = np.arange(200) % 2, np.arange(40)
    near = (np.arange(200)[:, None] + [1, *range(2, 20, 2)]) % 200
    seen = Neighbourhoods(np.eye(2)[labels], labels, near, np.eye(2)[labels])
    all_right, half_wrong = (
        seen.error((rows, truth, labels[rows])) for truth in (labels[rows], 0 * rows)
    )
    assert all_right < seen.error(None) < half_wrong


def test_mirrored_features_give_the_probabilities_of_the_whole_network(base):
    classifier, images = cidatf.load(base).classifier, digits("012", each=20)[0]
    seen = Neighbourhoods.of(classifier, images)
    assert np.abs(seen.as_if_unseen(classifier) - seen.probabilities).max() > 0.01
    # An image that is its own neighbour is its own mirror image.
    alone = dataclasses.replace(seen, near=np.arange(len(images))[:, None])
    np.testing.assert_allclose(alone.as_if_unseen(classifier), seen.probabilities, atol=1e-4)


def test_the_labellers_doubt_stands_until_hidden_shots_refute_it():
    labels, rows = np.arange(200) % 2, np.arange(40)
    near = (np.arange(200)[:, None] + [2, 4]) % 200
    seen = Neighbourhoods(np.eye(2)[labels], labels, near, np.eye(2)[labels])
    assert (seen.error(None), seen.error(None, doubt=0.4)) == (0, 0.4)
    assert seen.error((rows, labels[rows], labels[rows]), doubt=0.4) < 0.05
