"""The advice of the checks without labels, and the verdict that labels make of it."""

import dataclasses
import html
import json
from pathlib import Path

import numpy as np
import pytest

import apps.cida
import apps.export
import apps.f2l
import cidatf
from cidatf.checks.label_free import advice_on_adaptation
from cidatf.checks.verdict import stated, verdict_of
from cidatf.data.domain import Domain, objects
from cidatf.learn.inputs.lesson import Lesson
from cidatf.model.folder import ModelFolder
from cidatf.model.model import Model
from tests.support import QUICK, model_of, same_arrays, weights
from tests.test_claims import EARLIER, KEPT, SHEET, TEST, decision, rows, table
from tests.textures import textures, write_textures

NOISE = np.random.default_rng(0).integers(256, size=(60, 28, 28, 1), dtype=np.uint8)
STRICT = QUICK | {"effort": 0.2}


def confusing(model, columns):
    """A model that gives class `columns[c]` wherever this one gives class c."""

    class Confused:
        class_names, embed = model.class_names, model.classifier.embed
        space = model.space

        def labels(self, images):
            return np.array(columns)[model.classifier.labels(images)]

    return Model(dataclasses.replace(model.predictor, classifier=Confused()), model.memory)


def test_an_unchanged_model_is_ok_and_a_collapsed_one_fails(photo_base):
    parent = model_of(photo_base)
    images = parent.memory.replay.sample(400, np.random.default_rng(0))[0]
    target = Lesson(Domain("", images, objects([""] * 400)))
    assert advice_on_adaptation(parent, parent, target)["level"] == "ok"
    found = advice_on_adaptation(confusing(parent, [3] * 4), parent, target)
    assert found["level"] == "failed" and "most of all for '" in found["reasons"][0]


@pytest.mark.parametrize(
    ("advised", "more", "level"),
    [
        ("ok", rows(40, "a", "b"), "ok"),
        ("ok", rows(20, "a", "b", "a", **TEST), "failed"),
        ("ok", rows(20, "a", "b", "a", **EARLIER), "failed"),
        ("ok", rows(20, "a", "b", **EARLIER), "doubtful"),
        ("doubtful", rows(0, "a", "b"), "doubtful"),
        ("failed", rows(9, "a", "b", "b", **SHEET), "ok"),
    ],
)
def test_labels_outrank_advice(advised, more, level):
    answers = table(*KEPT, more)
    verdict = verdict_of(stated(advised, "A reason."), decision(answers), answers, [])
    assert verdict["level"] == level and bool(verdict["forgets"]) == (~answers.is_new).any()


def test_without_evidence_a_run_is_doubtful_and_may_be_withheld(photo_base, capsys):
    write_textures("few", *textures(range(4), 2, style=1))
    flags = [f"--model={photo_base}", "--target=few", "--effort=0.05"]
    assert apps.cida.main([*flags, "--output_dir=strict", "--require=ok"]) == 3
    assert "'doubtful', and it takes 'ok'" in capsys.readouterr().err
    assert apps.cida.main([*flags, "--output_dir=strict", "--require=ok"]) == 3
    assert not Path("savedmodels").exists()
    verdict = json.loads(Path("strict/metrics.json").read_text())["verdict"]
    assert "overturned" in verdict["not_measured"] and len(verdict["reasons"]) == 1
    assert "not measured" in Path("strict/report.html").read_text()


def test_a_child_of_a_failed_model_is_compared_with_the_last_sound_one(photo_base):
    images, options = textures(range(4), 10, style=1)[0], STRICT | {"force": True}
    run = cidatf.upgrade(photo_base, target=NOISE, output_dir="0", **STRICT)
    assert run.verdict == "failed"
    child = cidatf.upgrade(run, target=images, output_dir="1", **options)
    assert ModelFolder(child).lineage.last["against"] == ModelFolder(photo_base).lineage.key


def test_absent_classes_are_recorded(photo_base):
    images, labels = textures(range(3), 20, style=1)
    data = {"target": images, "shots": (images[::5], labels[::5]), "report": True}
    run = cidatf.upgrade(photo_base, output_dir="run", **STRICT | data)
    assert run.metrics["absent_classes"] == ["3"]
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
    assert "The specialist's accuracy" in html.unescape(Path("run/report.html").read_text())
