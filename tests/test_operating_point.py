"""Thresholds that keep a promise, and the gate between two models that decide."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import beta, norm

import cidatf
from cidatf.checks.promises import CannotPromise, Trial, fewest_for, point_for
from cidatf.model.operating_point import OperatingPoint, Promise
from cidatf.service.formats.quantization import Comparison
from cidatf.service.formats.runtimes import runner
from tests.support import write_folder
from tests.textures import mottled, textures

SHIP = {"quiet": True, "export_dir": "served"}
UPGRADE = SHIP | {"report": False, "effort": 0.05}


def trial(rng, good, bad, gap=2, groups=None):
    """Logits are normal, and those of the defects `gap` higher."""
    truth = np.repeat(["ok", "bad"], [good, bad]).astype(object)
    chance = expit(rng.normal(size=len(truth)) + gap * ((truth == "bad") - 0.5))
    probabilities = np.column_stack([1 - chance, chance]).astype(np.float32)
    answers = cidatf.Predictions([], ("ok", "bad"), probabilities, 0 * probabilities[:, 0], 0.5)
    return Trial(answers, truth, np.arange(len(truth)) if groups is None else groups)


def logit(chance):
    return np.log(chance / (1 - chance))


@pytest.mark.parametrize(("share", "misses"), [(0.95, 0), (0.98, 0), (0.9, 3)])
def test_the_fewest_labels_are_those_of_clopper_and_pearson(share, misses):
    count = fewest_for(share, misses)
    lowest = [beta.ppf(0.05, n - misses, misses + 1) for n in (count - 1, count)]
    assert lowest[0] < share <= lowest[1]


@pytest.mark.parametrize("defects", [59, 300])
def test_the_recall_holds_on_fresh_images_and_is_not_far_overshot(defects):
    rng = np.random.default_rng(0)
    points = [point_for(Promise("ok", 0.95), trial(rng, 200, defects)) for _ in range(200)]
    recalls = norm.sf(logit(np.array([point.pass_below for point in points])), loc=1)
    assert np.mean(recalls >= 0.95) >= 0.9 and np.median(recalls) < 0.992


def test_the_precision_holds_on_fresh_images():
    rng, reached = np.random.default_rng(1), []
    for _ in range(100):
        point = point_for(Promise(precision=0.95), trial(rng, 600, 600, gap=2.5))
        edge = logit(1 - point.pass_below)
        right, wrong = norm.sf(edge, loc=[1.25, -1.25])
        reached.append([right / (right + wrong), right + wrong])
    precisions, answered = np.transpose(reached)
    assert np.mean(precisions >= 0.95) >= 0.9 and np.median(answered) > 0.65


def test_with_a_precision_the_doubtful_parts_go_to_a_person():
    rng = np.random.default_rng(2)
    point = point_for(Promise("ok", 0.95, 0.9), trial(rng, 2000, 1000))
    made, truth = (fresh := trial(rng, 4000, 2000)).decisions(point), fresh.truth
    assert np.mean(truth[made == "reject"] == "bad") > 0.9
    assert np.mean(made[truth == "bad"] == "pass") < 0.05 < np.mean(made == "review")
    assert fresh.rates(point)["false_rejects"].value == np.mean(made[truth == "ok"] == "reject")


def test_no_defect_escapes_where_that_would_save_no_good_part():
    apart = trial(np.random.default_rng(3), 100, 1000, gap=12)
    rates = apart.rates(point_for(Promise("ok", 0.9), apart))
    assert rates["escapes"].value == rates["false_rejects"].value == 0


def test_too_few_labels_or_groups_say_how_many_are_needed():
    rng = np.random.default_rng(4)
    for given, needed in (
        (trial(rng, 50, 32), 27),
        (trial(rng, 50, 100, 2, np.arange(150) // 5), 39),
    ):
        with pytest.raises(CannotPromise, match="at least 59 labeled defects") as error:
            point_for(Promise("ok", 0.95), given)
        assert error.value.needed == needed
    with pytest.raises(CannotPromise, match="cannot be promised"):
        point_for(Promise(precision=0.98), trial(rng, 300, 300, gap=0.5))


def test_an_image_of_no_known_class_never_passes_and_gets_no_class():
    probabilities, unknown = np.array([[1, 0], [1, 0], [0, 1]], "f4"), np.array([0, 1, 1], "f4")
    for good, expected in ("ok", ["pass", "review", "reject"]), (None, ["ok", "review", "review"]):
        point, names = OperatingPoint(Promise(good, None, 0.9), 0.5, 0.5), ("ok", "bad")
        made = point.decide(names, probabilities, unknown, 0.5).numpy()
        assert [point.promise.decisions(names)[n] for n in made] == expected


def test_eight_bits_may_not_change_decisions():
    exact = {"probabilities": np.ones((100, 1)), "unknown": np.zeros(100)}
    exact["decision"] = (np.arange(100) < 20).astype(int)
    for stopped, will_do in (19, False), (22, True), (23, False):
        rounded = exact | {"decision": (np.arange(100) < stopped).astype(int)}
        assert Comparison.of(exact, rounded, 0.5, [1, 2]).will_do == will_do


@pytest.fixture
def served(photo_base, light_exports):
    write_folder("checked", mottled(textures(range(4), 25, seed=1)))
    cidatf.export(photo_base, export_dir="served", quiet=True)
    run = cidatf.edit("served", "point", test="checked", good="0", recall=0.95, **SHIP)
    assert not run.held and run.metrics["point"]["escapes"][0] == 0
    return run


def test_eight_bits_that_keep_the_decisions_are_exported(served):
    images, fresh = (textures(range(4), n, seed=seed)[0] for n, seed in ((35, 3), (20, 4)))
    (export,) = cidatf.export(served, format="litert", int8=True, images=images, quiet=True)
    model = cidatf.load(served)
    given = runner("litert", export)(model.space.preprocessing.load(fresh))["decision"]
    made = np.array(model.decisions)[given]
    assert made.tolist() == list(model.predict(fresh).decisions)
    assert np.mean(made[:20] == "pass") > 0.8 and "pass" not in made[20:]


def test_a_threshold_does_not_outlive_its_model(served, capsys):
    target, test = textures(range(4), 15, style=1)[0], textures(range(4), 25, style=1, seed=2)
    bare = cidatf.upgrade("served", target=target, output_dir="bare", **UPGRADE | {"quiet": False})
    assert bare.held and "cidatf edit --model=bare --test=" in capsys.readouterr().out
    assert cidatf.predict(bare, target).decisions is None
    assert not cidatf.promote(bare, test, quiet=True).in_service
    with pytest.raises(cidatf.HeldError, match="gives no decisions"):
        cidatf.export(bare)
    merged = cidatf.edit("served", "merged", rename={"1": "2"}, **SHIP)
    assert merged.held
    tested = cidatf.upgrade("served", target=target, test=test, output_dir="tested", **UPGRADE)
    assert not tested.held and tested.metrics["point"]["recall"] == 0.95
    assert tested.metrics["point"]["pass_below"] != served.metrics["point"]["pass_below"]
    made = np.array(cidatf.load("served").predict(test[0]).decisions)
    assert "pass" not in made[test[1] != 0] and np.mean(made[test[1] == 0] == "pass") > 0.7


def test_a_model_that_decides_worse_is_held(served):
    images, labels = textures(range(4), 20, seed=3)
    swapped = images, np.array([1, 0, 2, 3])[labels]
    options = UPGRADE | {"target": "checked", "test": textures(range(4), 25, seed=4)}
    worse = cidatf.upgrade("served", shots=swapped, output_dir="worse", **options)
    refuted = [c["claim"] for c in worse.metrics["service"]["claims"] if c["status"] == "refuted"]
    assert worse.held and "It stops no more good parts" in refuted
    assert cidatf.promote(worse, "checked", quiet=True).outcome == "worse"


def test_evaluate_shows_the_trade_and_edit_refuses_what_it_cannot_promise(served, capsys):
    scores = cidatf.evaluate("served", "checked", recall=0.99)
    said = capsys.readouterr().out
    assert scores["point"] is None and scores["labels_needed"] == 299 - 75
    assert all(words in said for words in ("false rejects", "sent to a person", "Label 224 more"))
    for message, flags in {
        "Label 224 more": {"recall": 0.99},
        "no class 'a'": {"good": "a"},
    }.items():
        with pytest.raises(cidatf.InputError, match=message):
            cidatf.edit("served", "x", test="checked", **flags)
    shutil.copytree(served, "broken")
    manifest = json.loads(Path("broken/model/manifest.json").read_text())
    manifest["lineage"]["runs"][-1]["point"]["good"] = "none"
    Path("broken/model/manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(cidatf.InputError, match="damaged"):
        cidatf.load("broken")


def test_without_a_good_class_it_answers_or_asks(photo_base):
    test = textures(range(4), 20, seed=5)
    run = cidatf.edit(photo_base, "sure", test=test, precision=0.9, export=False, quiet=True)
    answers = cidatf.predict(run, np.concatenate([test[0], textures([7], 5)[0]]))
    made = np.array(answers.decisions)
    assert set(made[-5:]) == {"review"} and np.mean(made[:-5] == test[1].astype(str)) > 0.8
    with pytest.raises(cidatf.InputError, match="--recall needs --good"):
        cidatf.evaluate(run, test, recall=0.9)


def test_an_older_or_withdrawn_ask_does_not_weaken_the_promise_in_service(
    served, monkeypatch, capsys
):
    dates = (f"2100-01-{day:02}" for day in range(1, 30))
    monkeypatch.setattr("cidatf.commands.shipping.now", dates.__next__)
    trial = cidatf.edit("served", "trial", test="checked", recall=0.6, export=False, quiet=True)
    cidatf.edit("served", "strict", test="checked", recall=0.9, **SHIP)
    said = capsys.readouterr().err
    assert (
        "promises less now. It passes most parts of the class '0', and stops at least 90%" in said
    )
    loose = cidatf.edit("served", "loose", test="checked", recall=0.7, **SHIP)
    cidatf.rollback("served", quiet=True)
    for parent in trial, loose:
        options = UPGRADE | {"target": textures(range(4), 15, seed=2)[0], "test": "checked"}
        run = cidatf.upgrade(parent, output_dir=f"{parent.output_dir}_up", **options)
        assert run.metrics["point"]["recall"] == 0.9
    capsys.readouterr()
    cidatf.rollback("served", to=1, quiet=True)
    assert "promises less now. It gives no decisions." in capsys.readouterr().err


def test_evaluate_says_when_its_labels_refute_the_promise(served, capsys):
    images, labels = textures(range(4), 20, seed=3)
    for truth, is_refuted in (labels, False), (np.array([1, 0, 2, 3])[labels], True):
        cidatf.evaluate(served, (images, truth))
        assert ("does not keep that promise" in capsys.readouterr().out) == is_refuted


def test_f2l_sets_the_point_on_the_defects_that_have_no_class_too(served):
    test = mottled(textures(range(5), 25, style=1, seed=2))
    run = cidatf.follow(
        "served", targets=[test[0][:100:2]], tests=[test], output_dir="f", **UPGRADE
    )
    again = cidatf.evaluate(run, test, good="0", recall=0.95, quiet=True)["point"]
    assert run.metrics["point"]["escapes"] == pytest.approx(again["escapes"])
