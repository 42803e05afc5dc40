"""A line that starts with good parts alone, and the loop that follows."""

import json
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from scipy.spatial.distance import mahalanobis
from sklearn.metrics import roc_auc_score

import cidatf
from cidatf.learn.labeling.good_parts import Gaussian
from cidatf.model.folder import ModelFolder
from cidatf.model.heat_maps import SIDE, heat_maps
from cidatf.recipes import GOOD_PARTS
from cidatf.service.formats.runtimes import runner
from tests.support import QUICK, rows_of, true_label, write_folder, write_rows
from tests.textures import backbone, parts

SHIP = {"quiet": True, "report": False, "export_dir": "served"}


@pytest.fixture(scope="module")
def line(tmp_path_factory):
    folder = tmp_path_factory.mktemp("line")
    backbone().save(folder / "own.keras")
    options = QUICK | {"backbone": folder / "own.keras", "cache_dir": folder, "report": True}
    return cidatf.train(parts(["ok"], 150)[:2], folder / "good", **options)


def test_the_distance_is_that_of_a_shrunk_covariance():
    rng = np.random.default_rng(0)
    good, fresh = rng.normal(size=(30, 50)) @ rng.normal(size=(50, 50)), rng.normal(size=(4, 50))
    gaussian = Gaussian.fit(good, [50])
    standard = gaussian.standardised(good)
    added = GOOD_PARTS.shrinkage * np.trace(scatter := standard.T @ standard) / 30
    inverse = np.linalg.inv(scatter / added + np.eye(50))
    expected = [mahalanobis(row, 0 * row, inverse) ** 2 for row in gaussian.standardised(fresh)]
    np.testing.assert_allclose(gaussian.log_distances(fresh), np.log(expected), atol=1e-4)


def test_it_rejects_defects_and_a_twentieth_of_fresh_good_parts(line):
    images, labels, _ = parts(["ok", "spot", "dent"], [400, 30, 30], seed=1)
    answers = cidatf.predict(line, images)
    decisions = np.array(answers.decisions)
    assert answers.class_names == ("ok",) and set(decisions) == {"pass", "reject"}
    assert 0.01 < np.mean(decisions[labels == "ok"] == "reject") < 0.1
    assert np.mean(decisions[labels != "ok"] == "reject") > 0.95
    assert roc_auc_score(labels != "ok", answers.unknown) > 0.99
    assert answers.to_csv().startswith("path,label,confidence,unknown,is_unknown,decision\n")
    assert not cidatf.inspect(line, quiet=True)["holds_averages"]
    kept = line.metrics["source"]["images"]
    assert kept > 145 and ModelFolder(line).arrays("examples")["features"].shape == (kept, 96)


def test_the_peak_of_the_map_lies_on_the_defect(line):
    images, _, places = parts(["spot", "dent", "stain"], 10, seed=2)
    peaks = [np.unravel_index(m.argmax(), m.shape) for m in heat_maps(cidatf.load(line), images)]
    gaps = np.abs((np.array(peaks) + 0.5) * 32 / SIDE - (places + 0.5)).max(axis=1)
    assert gaps.max() <= 4


@pytest.mark.parametrize("kind", ["savedmodel", "keras", "litert", "onnx"])
def test_every_export_decides_as_predict_does(line, kind, monkeypatch, capsys):
    images = parts(["ok", "spot"], 10, seed=3)[0]
    (export,) = cidatf.export(line, export_dir="served", format=kind, quiet=True)
    made = np.asarray(runner(kind, export)(images)["decision"])
    if kind != "savedmodel":
        made = np.array(json.loads((export / "decisions.json").read_text()), "S")[made]
    expected = cidatf.predict(line, images).decisions
    assert [each.decode() for each in made] == expected and len(set(expected)) == 2
    if kind != "savedmodel":
        monkeypatch.chdir(export)
        Image.fromarray(images[-1]).save("photo.jpg", "PNG")
        exec(Path("README.md").read_text().split("```")[1].removeprefix("python"), {})
        assert capsys.readouterr().out.endswith("decision: reject\n")


def test_eight_bits_are_checked_on_images_that_the_model_stops(line):
    with pytest.raises(cidatf.InputError, match="needs 20 images that the model stops"):
        cidatf.export(line, format="litert", int8=True, images=parts(["ok"], 140, seed=3)[0])


def test_the_whole_loop_from_a_review_to_decisions_in_service(line):
    cidatf.export(line, export_dir="served", quiet=True)
    write_folder("week", parts(["ok", "spot", "dent"], [120, 12, 12], seed=4)[:2])
    write_folder("checked", parts(["ok", "spot", "dent"], [100, 35, 35], seed=5)[:2])
    assert not cidatf.drift("served", parts(["ok"], 80, seed=6)[0], quiet=True)["needs_action"]
    groups = cidatf.discover("served", "week", "found", groups=6, quiet=True)
    assert {"spot", "dent"} <= {Path(paths[0]).parent.name for paths in groups.values()}
    rows = rows_of(cidatf.review("served", "week", "sheet", budget=10, explain=True, quiet=True))
    assert {"spot", "dent"} <= {*map(true_label, rows)} and not any(r["guess"] for r in rows)
    shots = [*{true_label(row): row | {"label": true_label(row)} for row in rows}.values()]

    upgraded = cidatf.upgrade(
        "served", target="week", shots=write_rows("shots.csv", shots), output_dir="up", **SHIP
    )
    assert upgraded.held and "labels must tell" in upgraded.metrics["service"]["reasons"][0]
    scores = cidatf.evaluate(upgraded, "checked", good="ok", recall=0.95, plot="a.html", quiet=True)
    assert min(each["recall"] for each in scores["model"]["classes"].values()) > 0.85
    assert scores["point"]["escapes"][0] == 0 and "<polyline" in Path("a.html").read_text()
    strict = cidatf.edit(upgraded, "strict", test="checked", recall=0.95, export_dir="served")
    assert not strict.held and cidatf.promote(strict, "checked", quiet=True).in_service

    images, labels, _ = parts(["ok", "spot", "stain"], 20, seed=7)
    serve = tf.saved_model.load("served/2").signatures["serving_default"]
    made = serve(image_bytes=tf.io.encode_png(images))["decision"].numpy()
    assert np.mean(made[labels == "ok"] == b"pass") > 0.8
    # No label has shown a stain.
    assert b"pass" not in made[labels != "ok"]
    later = cidatf.upgrade("served", shots=parts(["stain"], 1, seed=8)[:2], output_dir="b", **SHIP)
    assert later.held and "gives no decisions" in later.metrics["service"]["reasons"][0]
    assert np.mean(np.array(cidatf.predict(later, images).labels) == labels) > 0.85


def test_labels_of_easy_defects_let_no_part_pass_that_the_model_stopped(line):
    shots, options = parts(["spot"], 1, seed=8)[:2], {"export": False, "quiet": True}
    upgraded = cidatf.upgrade(line, shots=shots, output_dir="up", report=False, **options)
    checked = parts(["ok", "spot"], [300, 40], seed=5)[:2]
    point = cidatf.edit(upgraded, "point", test=checked, recall=0.9, **options)
    assert point.metrics["point"]["reject_from"] > 0.5
    images = parts(["ok", "dent", "stain"], 100, seed=9)[0]
    before, after = (np.array(cidatf.predict(r, images).decisions) for r in (upgraded, point))
    assert ((before == "pass") == (after == "pass")).all()


def test_its_class_can_be_renamed_and_keeps_its_threshold(line):
    images = parts(["ok", "dent"], 10, seed=9)[0]
    renamed = cidatf.edit(line, "renamed", rename={"ok": "fine"}, export=False, quiet=True)
    assert cidatf.predict(renamed, images).decisions == cidatf.predict(line, images).decisions
    assert cidatf.inspect(renamed, quiet=True)["lineage"][-1]["point"]["good"] == "fine"


def test_what_cannot_be_done_is_refused_before_training(line):
    images, own = parts(["ok"], 60)[0], {"backbone": line.output_dir.parent / "own.keras"}
    for message, call in {
        "at least 10 good parts": lambda: cidatf.train(parts(["ok"], 9)[:2], "x", **own),
        "frozen, pretrained": lambda: cidatf.train(parts(["ok"], 30)[:2], "x", backbone="small"),
        "may hold defects": lambda: cidatf.upgrade(line, target=images, output_dir="x"),
        "`f2l` would lose": lambda: cidatf.follow(line, targets=[images], output_dir="x"),
        "`distill` would lose": lambda: cidatf.distill(line, images, "x"),
    }.items():
        with pytest.raises(cidatf.InputError, match=message):
            call()
    assert not Path("x").exists()


def test_the_promise_in_service_binds_an_upgrade_of_an_earlier_run(line, light_exports):
    checked = parts(["ok", "spot", "dent"], [60, 20, 20], seed=5)[:2]
    cidatf.export(line, export_dir="served", quiet=True)
    cidatf.edit("served", "strict", test=checked, recall=0.9, quiet=True)
    assert (
        cidatf.edit("served", "band", test=checked, precision=0.8).metrics["point"]["recall"] == 0.9
    )
    shots = parts(["spot", "dent"], 1, seed=8)[:2]
    bare = cidatf.upgrade(line, shots=shots, output_dir="bare", **SHIP)
    assert bare.held and "point" not in bare.metrics
    tested = cidatf.upgrade(line, shots=shots, test=checked, output_dir="tested", **SHIP)
    assert (tested.metrics["point"]["recall"], tested.metrics["point"]["precision"]) == (0.9, 0.8)
    with pytest.raises(cidatf.InputError, match="every example of 'spot' another class"):
        cidatf.upgrade(bare, shots=(shots[0][:1], ["ok"]), output_dir="x", **SHIP)
    assert not cidatf.promote(line, checked, export_dir="served", quiet=True).in_service


def test_odd_images_among_the_good_parts_are_named_and_let_no_defect_pass(line, capsys):
    good, spots = parts(["ok"], 40)[0], parts(["spot"], 2, seed=3)[0]
    images = np.concatenate([good, spots, np.zeros_like(good[:30])])
    write_folder("good", (images, ["ok"] * len(images)))
    run = cidatf.train("good/ok", "run", backbone=line.output_dir.parent / "own.keras", **QUICK)
    said = capsys.readouterr().err
    assert "32 images are far" in said and all(f"00{n}.png" in said for n in (40, 41, 71))
    assert "pass" not in cidatf.predict(run, parts(["spot"], 20, seed=4)[0]).decisions
