"""What commit ffc8580 stored and offered still works. See fixtures/write_format2.py."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import cidatf
from apps.launcher import app
from tests.support import FORMAT2, QUICK, rows_of, same_arrays, weights
from tests.test_release import (
    FAR,
    NEAR,
    PROBE,
    assert_keywords_and_flags_remain,
    assert_predicts_as_stored,
    lacking,
)

RELEASED = json.loads((FORMAT2 / "interface.json").read_text())
MODELS = ["base", "store", "tidy", "f2l", "adopted"]


def sheet(name):
    """With its images where they now lie."""
    Path(name).write_text((FORMAT2 / name).read_text().replace("/tmp/project", str(FORMAT2)))
    return name


@pytest.mark.parametrize("name", [*MODELS, "specialist"])
def test_a_released_model_predicts_what_it_did(name):
    assert_predicts_as_stored(FORMAT2 / name.replace("specialist", "f2l"), name)


@pytest.mark.parametrize("name", MODELS)
def test_a_released_model_can_be_upgraded(name):
    known = cidatf.load(FORMAT2 / name).class_names
    data = {"shots": f"{PROBE}[12:]"}
    run = cidatf.upgrade(FORMAT2 / name, output_dir="run", **data, **QUICK | {"effort": 0.4})
    assert cidatf.load(run).class_names == (*known, "4")
    assert cidatf.predict(run, data["shots"]).labels == list("444")


def test_a_released_sequence_goes_on():
    stored = json.loads((FORMAT2 / "f2l/metrics.json").read_text())
    options = QUICK | {"keep_examples": True}
    run = cidatf.follow(FORMAT2 / "f2l", targets=[f"{FAR}[:24]"], output_dir="run", **options)
    # Its own images go on teaching, and the new ones are in the store, some of them as an exam.
    assert same_arrays(weights(FORMAT2 / "f2l", "memory"), weights(run, "memory"))
    assert len([*Path("examples").rglob("*.png")]) == 24
    assert run.metrics["memory_images"] > stored["memory_images"] + 12


def test_a_released_serving_folder_opens_and_takes_the_next_version():
    shutil.copytree(FORMAT2 / "served", "served")
    record = cidatf.inspect("served", quiet=True)
    assert (
        record["classes"] == ["0", "1", "2"] and lacking(RELEASED["keys"]["inspect"], record) == []
    )
    options = QUICK | {"export": True, "export_dir": "served", "effort": 0.2, "augment": "none"}
    run = cidatf.upgrade(FORMAT2 / "store", target=NEAR, output_dir="run", **options)
    assert run.metrics["export"] == str(Path("served/3"))


def test_released_sheets_teach_and_measure():
    run = cidatf.upgrade(FORMAT2 / "store", shots=sheet("labels.csv"), output_dir="run", **QUICK)
    assert len(run.metrics["shots"]) == 12 and run.metrics["new_classes"] == ["3"]
    scores = cidatf.evaluate(FORMAT2 / "store", sheet("audit.csv"), against=FORMAT2 / "base")
    for name, value in RELEASED["audit"].items():
        assert scores["audit"][name] == pytest.approx(value)
    assert lacking(RELEASED["keys"]["evaluate"], scores) == []


def test_a_released_flagfile_repeats_its_run():
    shutil.copytree(FORMAT2 / "base", "base")
    shutil.copy(PROBE.partition("@")[0], ".")
    assert app("cida").main([f"--flagfile={FORMAT2}/store/flags.cfg"]) == 0
    assert (
        lacking(RELEASED["keys"]["store"], json.loads(Path("store/metrics.json").read_text())) == []
    )


def test_the_released_keywords_and_flags_remain():
    assert_keywords_and_flags_remain(RELEASED)


def test_a_released_serving_folder_predicts_gates_and_rolls_back():
    shutil.copytree(FORMAT2 / "served", "served")
    served, stored = (cidatf.predict(model, PROBE) for model in ("served", FORMAT2 / "store"))
    np.testing.assert_allclose(served.probabilities, stored.probabilities, atol=5e-3)
    options = QUICK | {"export": True, "export_dir": "served", "effort": 0.2}
    sibling = cidatf.upgrade(FORMAT2 / "base", target=NEAR, output_dir="sibling", **options)
    assert sibling.held and len(rows_of("sibling/compare.csv")) >= 12
    with pytest.raises(cidatf.InputError, match="Name its run 'store'"):
        cidatf.load("served")
    assert cidatf.rollback("served") == Path("served/3")
    assert cidatf.predict("served", PROBE).class_names == ("0", "1")
    history = cidatf.inspect("served", quiet=True)["history"]
    assert [entry["run"] for entry in history] == ["base", "store", "base"]
    cidatf.export(FORMAT2 / "base", export_dir="served")
    assert cidatf.load("served").class_names == ("0", "1")
