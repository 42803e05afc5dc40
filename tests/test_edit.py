"""Classes are renamed, merged, retired and split, and `inspect` tells what was done."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import apps.edit
import cidatf
from apps.launcher import app
from tests.support import FORMAT1, QUICK, digits, weights
from tests.textures import textures

PROBE, UNSHIPPED = f"{FORMAT1}/images.npz@probe", {"export": False, "quiet": True}


def test_the_command_edits_exports_and_is_not_repeated(capsys):
    before = cidatf.predict(FORMAT1 / "twice", PROBE).probabilities
    cidatf.export(FORMAT1 / "twice", export_dir="served", force=True)
    flags = ["--model=served/1", "--rename=0=a=b,3=a=b", "--retire=1"]
    for _ in range(2):
        assert apps.edit.main([*flags, "--output_dir=run", "--export_dir=served"]) == 0
    said = capsys.readouterr()
    assert "Merged   '0', '3' to 'a=b'" in said.out
    assert sorted(path.name for path in Path("served").glob("[0-9]")) == ["1", "2"]
    answer = cidatf.predict("run", PROBE)
    expected = np.stack([before[:, 0] + before[:, 3], before[:, 2]], axis=1)
    assert answer.class_names == ("a=b", "2")
    np.testing.assert_allclose(answer.probabilities, expected / expected.sum(1)[:, None], atol=1e-4)
    swapped = cidatf.edit("run", "swapped", rename="a=b=2,2=c", **UNSHIPPED)
    assert cidatf.load(swapped).class_names == ("2", "c")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "give --rename, --retire or both"),
        ({"rename": "7=a"}, "no class '7'"),
        ({"rename": "0"}, "OLD=NEW"),
        ({"rename": "0=a,0=b"}, "several names"),
        ({"rename": "0=a,1=A"}, "spell them alike"),
        ({"rename": "0=a", "retire": "0"}, "cannot be in both"),
        ({"rename": "0=1", "retire": "2"}, "two classes or more"),
    ],
)
def test_a_senseless_edit_is_refused(base, options, cause):
    with pytest.raises(cidatf.InputError, match=cause):
        cidatf.edit(base, "run", **options)
    assert not Path("run").exists()


def test_an_edited_sequence_goes_on_with_its_memory(base):
    first = cidatf.follow(
        base,
        targets=[digits("012", each=30)[0]],
        output_dir="first",
        alignment="mutual_information",
        **QUICK,
    )
    cidatf.edit(first, "edited", rename={"2": "two"}, retire="0", **UNSHIPPED)
    before, after = (weights(run, "memory") for run in ("first", "edited"))
    assert np.array_equal(after["labels"], before["labels"][before["labels"] > 0] - 1)
    images, _ = digits("12", "test", 20)
    assert cidatf.predict("edited", images, specialist=True).class_names == ("1", "two")
    last = cidatf.follow("edited", targets=[images], output_dir="last", **QUICK)
    assert len(last.metrics["label_free"]["plasticity"]) == 3
    assert cidatf.predict(last, images).labels.count("two") == pytest.approx(20, abs=3)
    record = cidatf.inspect(last, quiet=True)
    assert record["holds_images"] and [*record["images"]] == ["model/memory.npz"]
    assert record["lineage"][2]["changes"] == {"2": "two", "0": None}


def test_images_of_a_retired_class_become_unknown(photo_base):
    images, labels = textures(range(4), 10, seed=1)
    run = cidatf.edit(photo_base, "run", retire=[3], **UNSHIPPED)
    is_unknown = cidatf.predict(run, images).is_unknown
    assert is_unknown[labels == 3].all() and is_unknown[labels < 3].mean() < 0.3


@pytest.mark.parametrize("kind", ["photos", "digits"])
@pytest.mark.parametrize("with_target", [True, False])
def test_shots_of_a_new_class_split_an_old_one(base, photo_base, kind, with_target):
    parent, (images, labels), test = base, digits("012", each=60), digits("012", "test")
    if kind == "photos":
        parent, (images, labels) = photo_base, textures(range(4), 20, seed=1)
        test = textures(range(4), 20, seed=2)
    merged = cidatf.edit(parent, "merged", rename="2=0", **UNSHIPPED)
    shots = images[labels.astype(str) == "2"][:3], ["2"] * 3
    data = {"shots": shots, "target": images if with_target else None, "test": test}
    run = cidatf.upgrade(merged, output_dir="split", **data, **QUICK | {"effort": 0.5})
    scores = run.metrics["test"]["after"]
    assert scores["shared"] > 0.9 and scores["private"] > 0.9


def test_merging_makes_no_image_unknown(base):
    images = digits("012", "test")[0]
    merged = cidatf.edit(base, "merged", rename="2=0", **UNSHIPPED)
    before, after = (cidatf.predict(run, images).unknown for run in (base, merged))
    np.testing.assert_allclose(after, before, atol=1e-6)


def test_inspect_tells_each_step_and_a_forced_export(base, capsys):
    data = {"target": digits("0123", each=3), "new_classes": "3"}
    run = cidatf.upgrade(
        base, output_dir="run", require="ok", force=True, **data, **QUICK | {"export": True}
    )
    assert run.verdict != "ok"
    record = cidatf.inspect(run)
    assert [step["run"] for step in record["lineage"]] == ["base", "run"]
    assert record["lineage"][1]["images"] == {"target": 12, "shots": 1}
    assert record["lineage"][1]["date"] >= record["lineage"][0]["date"] > "2026"
    assert not record["holds_images"] and "new classes: '3'" in capsys.readouterr().out
    assert app("inspect").main(["--model=savedmodels/base", "--json"]) == 0
    shipped = json.loads(capsys.readouterr().out)
    assert shipped["lineage"] == record["lineage"] and shipped["export"]["forced"]
    cidatf.inspect(run.metrics["export"])
    assert "FORCED" in capsys.readouterr().out
    assert not cidatf.inspect(*cidatf.export(base, export_dir="other"), quiet=True)["export"][
        "forced"
    ]


def test_inspect_reads_the_first_release_and_names_what_is_no_model(capsys):
    record = cidatf.inspect(FORMAT1 / "frozen")
    assert record["backbone"] and "date not stored" in capsys.readouterr().out
    (export,) = cidatf.export(FORMAT1 / "frozen", export_dir="served")
    (export / "assets/model.json").unlink()
    assert cidatf.inspect(export)["classes"] == record["classes"]
    shutil.rmtree(export / "assets")
    assert app("inspect").main([f"--model={export}"]) == 2
    assert "neither a run nor an export" in capsys.readouterr().err
