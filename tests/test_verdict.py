"""Is a model better than the one that it replaces?"""

import dataclasses
import json
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import binomtest

import apps.cida
import apps.export
import apps.f2l
import cidatf
from cidatf.checks.check import Observations
from cidatf.checks.labeled import LABELS
from cidatf.checks.paired import Paired
from cidatf.checks.verdict import OF_ADAPTATION, judge
from cidatf.model.model import Model
from tests.support import QUICK, model_of, same_arrays, weights
from tests.textures import textures, write_textures

NOISE = np.random.default_rng(0).integers(256, size=(60, 28, 28, 1), dtype=np.uint8)
STRICT = QUICK | {"effort": 0.2}


@pytest.fixture(scope="module")
def parent(photo_base):
    return model_of(photo_base)


@pytest.fixture(scope="module")
def labeled(parent):
    return parent.memory.replay.sample(400, np.random.default_rng(0))


def confusing(model, columns):
    """A model that gives class `columns[c]` wherever this one gives class c."""

    class Confused:
        class_names, embed = model.class_names, model.classifier.embed
        space = model.space

        def labels(self, images):
            return np.array(columns)[model.classifier.labels(images)]

    return Model(dataclasses.replace(model.predictor, classifier=Confused()), model.memory)


def answers(model, parent, labeled):
    images, labels = labeled
    given = (labels, *(each.classifier.labels(images) for each in (parent, model)))
    return Paired(*(np.array(parent.class_names, object)[each] for each in given))


def test_an_unchanged_model_is_ok_and_a_collapsed_one_fails(parent, labeled):
    assert judge(OF_ADAPTATION, Observations(parent, parent, labeled[0]))["level"] == "ok"
    verdict = judge(OF_ADAPTATION, Observations(confusing(parent, [3] * 4), parent, labeled[0]))
    assert verdict["level"] == "failed"


def test_a_reason_names_the_classes_that_vanish_and_swell(parent, labeled):
    child = confusing(parent, [3, 3, 3, 3])
    reasons = judge(OF_ADAPTATION, Observations(child, parent, labeled[0]))["reasons"]
    assert any("'3' (swollen" in reason for reason in reasons)
    assert any(f"'{name}' (vanished" in reason for reason in reasons for name in "012")


def test_a_clear_loss_on_labels_fails_whatever_else_is_found(parent, labeled):
    child, unharmed = confusing(parent, [0, 1, 2, 2]), labeled[0][labeled[1] < 3]
    for name, field in (("labels", "test"), ("earlier", "earlier")):
        labels = {field: answers(child, parent, labeled)}
        verdict = judge(OF_ADAPTATION, Observations(child, parent, unharmed, **labels))
        assert verdict["level"] == "failed" and f"'3' ({name}: -0.2" in verdict["reasons"][0]


@pytest.mark.parametrize("lost", [1, 2, 5, 9])
def test_a_loss_is_clear_where_a_sign_test_says_so(parent, labeled, lost):
    images, labels = labeled
    rows = np.append(np.flatnonzero(labels == 3)[:lost], np.flatnonzero(labels < 3)[:20])
    child = confusing(parent, [0, 1, 2, 2])
    seen = Observations(child, parent, test=answers(child, parent, (images[rows], labels[rows])))
    is_clear = binomtest(0, lost, alternative="less").pvalue < 0.05
    assert judge([LABELS], seen)["level"] == ("failed" if is_clear else "doubtful")


def test_a_clear_gain_clears_alarms_but_only_on_labels_of_most_classes(parent, labeled):
    child, images = confusing(parent, [1, 2, 3, 0]), labeled[0]
    truth = child.classifier.labels(images)
    verdict = judge(
        OF_ADAPTATION,
        Observations(child, parent, images, test=answers(child, parent, (images, truth))),
    )
    assert verdict["level"] == "ok" and "overturned" in verdict["cleared_by_labels"]
    one_class = answers(child, parent, (images[truth == 0], truth[truth == 0]))
    verdict = judge(OF_ADAPTATION, Observations(child, parent, images, test=one_class))
    assert verdict["level"] == "failed"


def test_without_evidence_a_run_is_doubtful_and_may_be_withheld(photo_base, capsys):
    write_textures("few", *textures(range(4), 2, style=1))
    flags = [f"--model={photo_base}", "--target=few", "--effort=0.05"]
    assert apps.cida.main([*flags, "--output_dir=strict", "--require=ok"]) == 3
    assert "'doubtful', and it takes 'ok'" in capsys.readouterr().err
    assert apps.cida.main([*flags, "--output_dir=strict", "--require=ok"]) == 3
    assert not Path("savedmodels").exists()
    verdict = json.loads(Path("strict/metrics.json").read_text())["verdict"]
    assert "neighbours" in verdict["not_measured"] and len(verdict["reasons"]) == 1
    assert "not measured" in Path("strict/report.html").read_text()


def test_training_a_failed_model_again_does_not_make_it_ok(photo_base):
    images = textures(range(4), 10, style=1)[0]
    run = cidatf.upgrade(photo_base, target=NOISE, output_dir="0", **STRICT)
    assert run.verdict == "failed"
    for name in "12":
        run = cidatf.upgrade(run, target=images, output_dir=name, **STRICT | {"force": True})
        assert run.verdict == "doubtful"
    test = textures(range(4), 40, style=1, seed=1)
    assert cidatf.upgrade(run, target=images, test=test, output_dir="3", **STRICT).verdict == "ok"


def test_absent_classes_and_left_out_shots_are_recorded(photo_base):
    images, labels = textures(range(3), 20, style=1)
    data = {"target": images, "shots": (images[::5], labels[::5]), "report": True}
    run = cidatf.upgrade(photo_base, output_dir="run", **STRICT | data)
    assert run.metrics["absent_classes"] == ["3"]
    assert run.metrics["verdict"]["checks"]["left_out"] >= 0
    assert "taken to be absent" in Path("run/report.html").read_text()


def test_a_failed_upgrade_is_kept_but_not_served(base, capsys):
    np.save("noise.npy", NOISE)
    flags = [f"--model={base}", "--target=noise.npy", "--output_dir=run", "--effort=0.05"]
    assert apps.cida.main(flags) == apps.cida.main(flags) == 3
    assert "Its verdict is 'failed'" in capsys.readouterr().err
    assert "Verdict: failed" in Path("run/report.html").read_text()
    assert apps.export.main(["--model=run"]) == 3
    assert apps.f2l.main(["--model=run", "--targets=noise.npy", "--output_dir=child"]) == 2
    assert not Path("savedmodels").exists()
    assert apps.export.main(["--model=run", "--force"]) == 0
    assert Path("savedmodels/base/1").is_dir()


def test_f2l_stops_at_a_failed_domain_with_its_last_good_state(photo_base):
    good, options = textures(range(4), 10, style=1)[0], {"effort": 0.1, "quiet": True}
    tests = [textures(range(4), 2)] * 4
    run = cidatf.follow(
        photo_base, targets=[good, NOISE, good], tests=tests, output_dir="run", **options
    )
    cidatf.follow(photo_base, targets=[good], output_dir="good", **QUICK | options)
    assert (run.verdict, run.metrics["stopped_at"]) == ("failed", 2)
    for part in ("weights", "specialist"):
        assert same_arrays(weights("run", part), weights("good", part))
    cidatf.follow(photo_base, targets=[good, NOISE, good], tests=tests, output_dir="run", **options)
    assert not Path("savedmodels").exists()
    assert cidatf.export(run)[0] == Path("savedmodels/photos/generalist/1")
    assert "The specialist: % right" in Path("run/report.html").read_text()
