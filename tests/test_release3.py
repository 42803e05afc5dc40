"""What commit 2ff0d6d stored and offered still works. See fixtures/write_format3.py."""

import dataclasses
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import cidatf
from apps.launcher import app
from tests.support import QUICK, ROOT, same_arrays, weights
from tests.test_release import (
    FAR,
    NEAR,
    PROBE,
    assert_keywords_and_flags_remain,
    assert_predicts_as_stored,
    lacking,
)
from tests.textures import parts, textures

FORMAT3 = ROOT / "tests" / "fixtures" / "format3"
RELEASED = json.loads((FORMAT3 / "interface.json").read_text())
PARTS = f"{FORMAT3}/parts.npz@probe"


@pytest.fixture(autouse=True)
def project(in_scratch_folder):
    """A copy, whose sheets name their images where they now lie."""
    shutil.copytree(FORMAT3, ".", dirs_exist_ok=True)
    for sheet in (Path("filled.csv"), Path("held/compare.csv")):
        sheet.write_bytes(sheet.read_bytes().replace(b"/tmp/project", bytes(Path.cwd())))


def history():
    return cidatf.inspect("served", quiet=True)["history"]


@pytest.mark.parametrize("name", ["base", "held", "student", "f2l", "specialist", "served"])
def test_a_released_model_predicts_what_it_did(name):
    assert_predicts_as_stored(Path(name.replace("specialist", "f2l")), name)


def test_a_released_operating_point_decides_what_it_did():
    answer = cidatf.predict("strict", PARTS)
    with np.load("predictions.npz") as stored:
        assert answer.decisions == stored["strict.decisions"].tolist()
        assert answer.class_names == tuple(stored["strict.class_names"])
        assert answer.unknown_threshold == pytest.approx(stored["strict.threshold"], abs=1e-3)
        for part in ("probabilities", "unknown"):
            np.testing.assert_allclose(getattr(answer, part), stored[f"strict.{part}"], atol=1e-3)
    scores = cidatf.evaluate("strict", parts(["ok", "spot"], 40, seed=6)[:2], quiet=True)
    point = json.loads(Path("strict/metrics.json").read_text())["point"]
    for name in ("good", "recall", "precision", "pass_below", "reject_from"):
        assert scores["point"][name] == point[name]
    assert lacking(RELEASED["keys"]["evaluate"], scores) == []


@pytest.mark.parametrize("name", ["base", "held", "f2l"])
def test_a_released_model_can_be_upgraded(name):
    known, shots = cidatf.load(name).class_names, f"{PROBE}[12:]"
    run = cidatf.upgrade(name, shots=shots, output_dir="run", **QUICK | {"effort": 0.4})
    assert cidatf.load(run).class_names == (*known, "4")
    assert cidatf.predict(run, shots).labels == list("444")


def test_a_released_student_is_upgraded_to_a_student():
    target, shots = (textures(*data)[0][:, :16, :16] for data in (([0, 1, 2], 40, 1), ([2], 3)))
    data = {"target": target, "shots": (shots, list("222"))}
    run = cidatf.upgrade("student", output_dir="run", **data, **QUICK | {"effort": 0.2})
    assert cidatf.inspect(run, quiet=True)["backbone"] == "pupil.keras"
    assert cidatf.predict(run, f"{PROBE}[:9]", force=True).labels == list("000111222")


def test_a_released_model_of_good_parts_learns_a_defect_and_keeps_its_promise():
    data = {"shots": parts(["spot"], 1, seed=8)[:2], "test": parts(["ok", "spot"], 40, seed=6)[:2]}
    run = cidatf.upgrade("strict", output_dir="run", **data, **QUICK)
    assert (run.metrics["point"]["recall"], run.metrics["point"]["precision"]) == (0.9, 0.8)
    answer = cidatf.predict(run, PARTS)
    assert answer.class_names == ("ok", "spot")
    assert [decision == "pass" for decision in answer.decisions] == [True] * 6 + [False] * 6


def test_a_released_sequence_goes_on():
    stored = json.loads(Path("f2l/metrics.json").read_text())
    options = QUICK | {"keep_examples": True}
    run = cidatf.follow("f2l", targets=[f"{FAR}[:24]"], output_dir="run", **options)
    # Its own images go on teaching, and the new ones are in the store, some of them as an exam.
    assert same_arrays(weights("f2l", "memory"), weights(run, "memory"))
    assert len([*Path("examples").rglob("*.png")]) == 24
    assert run.metrics["memory_images"] > stored["memory_images"] + 12
    assert cidatf.predict(run, f"{PROBE}[:6]", force=True).labels == list("000111")
    # A sequence that goes on has no source.
    assert all("source" in key for key in lacking(RELEASED["keys"]["f2l"], run.metrics))


def test_a_released_held_run_is_promoted_by_its_sheet():
    assert not cidatf.promote("held", quiet=True).in_service
    found = cidatf.promote("held", "filled.csv", quiet=True)
    assert (found.outcome, found.wins, found.losses) == ("better", 6, 0)
    assert found.in_service and found.exports == (Path("served/4"),)
    assert history()[-1]["run"] == "held" and not history()[-1]["forced"]
    served, held = (cidatf.predict(model, PROBE) for model in ("served", "held"))
    np.testing.assert_allclose(served.probabilities, held.probabilities, atol=5e-3)


def test_a_released_serving_folder_shows_its_history_and_rolls_back():
    record = cidatf.inspect("served", quiet=True)
    assert lacking(RELEASED["keys"]["inspect"], record) == []
    for entry, released in zip(record["history"], RELEASED["history"], strict=True):
        assert entry | released == entry
    # Its run is gone, so only the folder's own copy can serve.
    assert cidatf.rollback("served", to=2, quiet=True) == Path("served/4")
    assert_predicts_as_stored(Path("served"), "store")
    assert cidatf.rollback("served", to=1, quiet=True) == Path("served/5")
    assert_predicts_as_stored(Path("served"), "base")
    assert [entry["run"] for entry in history()] == ["base", "store", "base", "store", "base"]


def test_a_released_serving_folder_takes_the_next_version():
    shutil.rmtree("base")
    options = QUICK | {"export": True, "effort": 0.2, "augment": "none"}
    run = cidatf.upgrade("served", target=f"{NEAR}[:24]", output_dir="run", **options)
    assert run.metrics["export"] == str(Path("served/4"))


def test_a_released_flagfile_repeats_its_run():
    shutil.copy("base/model/backbone.keras", "own.keras")
    shutil.copy(PROBE.partition("@")[0], ".")
    flags = ["--flagfile=base/flags.cfg", "--output_dir=again", "--export_dir=elsewhere"]
    assert app("cida").main(flags) == 0
    metrics = json.loads(Path("again/metrics.json").read_text())
    assert lacking(RELEASED["keys"]["base"], metrics) == []


def test_the_released_names_keywords_and_flags_remain():
    assert set(RELEASED["names"]) <= set(cidatf.__all__)
    assert_keywords_and_flags_remain(RELEASED)
    for name, members in RELEASED["members"].items():
        kind = getattr(cidatf, name)
        assert set(members) <= {*dir(kind), *(field.name for field in dataclasses.fields(kind))}
