"""Defaults that must not give a wrong result, lose a model or keep a picture."""

import shutil
from pathlib import Path

import keras
import numpy as np
import pytest
import scipy.stats

import cidatf
from apps.launcher import app
from tests.support import (
    QUICK,
    digits,
    model_of,
    rows_of,
    same_arrays,
    true_label,
    weights,
    write_rows,
)
from tests.textures import textures, write_textures

LEARN = QUICK | {"effort": 0.2}
NOISE = np.random.default_rng(0).integers(256, size=(60, 40, 48, 3), dtype=np.uint8)


def test_shots_are_no_test(photo_base, capsys):
    shots = textures([0, 1, 2, 3, *[4] * 9], 1, style=1)
    run = cidatf.upgrade(photo_base, shots=shots, test=shots, output_dir="run", **LEARN)
    assert "test" not in run.metrics and not run.metrics["verdict"]["vouched"]
    assert "13 of its 13 images were trained on" in capsys.readouterr().err
    child = cidatf.upgrade(run, shots=textures([5], 1), test=shots, output_dir="child", **LEARN)
    assert "test" not in child.metrics["verdict"]["checks"]


def test_evaluate_leaves_out_what_was_trained_on_under_any_name(photo_base, capsys):
    write_textures("source", *textures(range(3), 20))
    run = cidatf.train("source", "run", backbone=photo_base / "model/backbone.keras", **LEARN)
    shutil.copytree("source", "copy")
    scores = cidatf.evaluate(run, "copy")
    assert scores["images"] == run.metrics["source"]["held_out_images"] == 6
    assert "Not scored: 54 images" in capsys.readouterr().out
    learnt = scores["shots_among_images"]
    with pytest.raises(cidatf.InputError, match="was trained on with its label"):
        cidatf.evaluate(run, (learnt, [Path(path).parent.name for path in learnt]))


def test_junk_rows_in_a_sheet_raise_no_doubt(photo_base):
    write_textures("store", *textures([0, 1, 2, 3, 5, 6], 20, style=1))
    rows = rows_of(cidatf.review(photo_base, "store", "out", budget=18, quiet=True))
    marked = [
        row | {"label": {"5": "junk", "6": "junk"}.get(true_label(row), true_label(row))}
        for row in rows
    ]
    data = {"target": "store", "shots": write_rows("labels.csv", marked), "augment": "none"}
    assert cidatf.upgrade(photo_base, output_dir="run", **data, **LEARN).verdict == "ok"


def test_a_mistyped_class_is_refused_unless_it_is_meant(photo_base):
    named = cidatf.edit(photo_base, "named", rename="0=plate", export=False, quiet=True)
    images = textures([0, 4, 4], 1)[0]
    for labels, cause in (
        ("plaet bowl bowl", "'plaet' .* 'plate'"),
        ("bolw bowl bowl", "'bolw' .* 'bowl'"),
    ):
        with pytest.raises(cidatf.InputError, match=cause):
            cidatf.upgrade(named, shots=(images, labels.split()), output_dir="run", **QUICK)
    assert not Path("run").exists()
    data = {"shots": (images[1:2], ["slate"]), "new_classes": "slate"}
    assert cidatf.upgrade(named, output_dir="run", **data, **QUICK).metrics["new_classes"] == [
        "slate"
    ]
    with pytest.raises(cidatf.InputError, match="'plaet' is probably a typo of 'plate'"):
        cidatf.train((digits("01", each=6)[0], ["plaet", *["plate"] * 5, *["cup"] * 6]), "no")


def test_a_group_that_was_not_renamed_is_refused_with_its_likely_class(photo_base):
    with pytest.raises(cidatf.InputError, match=r"'group_03' .* takes it for '2'"):
        cidatf.upgrade(photo_base, shots=(textures([2], 1)[0], ["group_03"]), output_dir="run")


def test_a_failed_run_neither_replaces_a_good_one_nor_passes_for_one(photo_base, capsys):
    images = textures(range(4), 10, style=1)[0]
    cidatf.upgrade(photo_base, target=images, output_dir="run", **LEARN)
    good, metrics = weights("run"), Path("run/metrics.json").read_bytes()
    for _ in range(2):
        failed = cidatf.upgrade(photo_base, target=NOISE, output_dir="run", overwrite=True, **LEARN)
    assert (failed.verdict, failed.output_dir) == ("failed", Path("run/failed"))
    assert same_arrays(good, weights("run")) and Path("run/metrics.json").read_bytes() == metrics
    for use in (lambda: cidatf.predict(failed, images), lambda: cidatf.load(failed)):
        with pytest.raises(cidatf.InputError, match="was 'failed'"):
            use()
    assert len(cidatf.predict(failed, images, force=True).labels) == 40
    assert "was 'failed'" in capsys.readouterr().err


def test_adopt_guesses_no_scaling_without_images():
    layers = [
        keras.layers.Conv2D(4, 3),
        keras.layers.GlobalAveragePooling2D(),
        keras.layers.Dense(2),
    ]
    keras.Sequential([keras.Input((16, 16, 3)), *layers]).save("own.keras")
    with pytest.raises(cidatf.InputError, match="give --images, or --scaling"):
        cidatf.adopt("own.keras", "run", class_names="a,b")
    assert not Path("run").exists()


def test_a_text_vector_follows_its_name(photo_base):
    model = model_of(photo_base).with_texts(np.eye(4, dtype=np.float32))
    texts = model.regrouped({"0": "zero", "1": "2", "2": "1"}).memory.texts
    np.testing.assert_array_equal(texts, np.eye(5, 4)[[4, 2, 1, 3]])
    np.testing.assert_array_equal(model.regrouped({"0": "3"}).memory.texts, np.eye(4)[[3, 1, 2]])


@pytest.fixture
def audit(photo_base):
    """Its rows, with true labels, of a folder of which the model gets two thirds right."""
    write_textures("store", *textures(range(6), 30, seed=1))
    rows = rows_of(cidatf.review(photo_base, "store", "out", audit=True, quiet=True))
    return [row | {"label": true_label(row)} for row in rows]


@pytest.mark.parametrize("deletes", [False, True])
def test_an_audits_blanks_count_against_the_model(photo_base, audit, deletes):
    hard = [row for row in audit if row["label"] in "45"][3:]
    rows = [r | {"label": ""} if r in hard else r for r in audit if not (deletes and r in hard)]
    found = cidatf.evaluate(photo_base, write_rows("audit.csv", rows), quiet=True)["audit"]
    bands = {}
    for row in (row for row in audit if row not in hard):
        bands.setdefault(row["drawn_from"], []).append(row["label"] not in "45")
    # The bands are of one size, so the rows that are left flatter the model by this much.
    assert found["accuracy"] == pytest.approx(np.mean([*map(np.mean, bands.values())]))
    assert found["accuracy"] > 2 / 3 and found["blanks"] == sum(row in hard for row in audit)
    assert found["interval"][0] < 2 / 3


def test_an_audit_keeps_its_weights_under_a_retyped_header(photo_base, audit):
    retyped = [
        {name.replace("_", " ").title(): cell for name, cell in row.items()} for row in audit
    ]
    clean, other = (
        cidatf.evaluate(photo_base, write_rows("audit.csv", rows), quiet=True)["audit"]
        for rows in (audit, retyped)
    )
    assert clean == other and clean["images"] == 180


def test_a_sheet_notices_that_its_images_were_replaced(photo_base, audit):
    sheet = write_rows("audit.csv", audit)
    write_textures("store", *textures(range(6), 30, seed=2))
    with pytest.raises(cidatf.InputError, match="have been replaced since"):
        cidatf.evaluate(photo_base, sheet)
    with pytest.raises(cidatf.InputError, match="have been replaced since"):
        cidatf.upgrade(photo_base, shots=sheet, output_dir="run")


def test_every_accuracy_comes_with_its_count_and_interval(photo_base, capsys):
    (
        write_textures("source", *textures(range(3), 37)),
        write_textures("test", *textures(range(3), 7, 1)),
    )
    flags = ["--source=source", "--test=test", "--output_dir=run", "--noexport", "--effort=0.2"]
    assert app("cida").main([*flags, f"--backbone={photo_base}/model/backbone.keras"]) == 0
    said = capsys.readouterr().out
    for count, before in ((12, "12 held-out source images, with its 90% interval: "), (21, "21  ")):
        low = scipy.stats.binomtest(count, count).proportion_ci(0.9, "wilson").low
        assert f"{before}100.0% ({100 * low:.0f}-100)" in said


@pytest.mark.parametrize(("scenes", "frames"), [(1, 5), (3, 5), (1, 60), (4, 40)])
def test_no_stored_mean_is_a_picture_of_a_few_frames(scenes, frames):
    rng = np.random.default_rng(0)
    pictures = rng.integers(256, size=(2 * scenes, 7, 7, 1)).repeat(4, axis=1).repeat(4, axis=2)
    images = pictures.repeat(frames, axis=0) + rng.normal(0, 4, (2 * scenes * frames, 28, 28, 1))
    others, labels = digits("01", each=60, name="mnist")
    names = ["a"] * scenes * frames + ["b"] * scenes * frames
    source = np.concatenate([images.clip(0, 255).astype(np.uint8), others]), [*names, *labels]
    run = cidatf.train(source, "run", contrast="plain", **QUICK)
    arrays = [a for part in ("sketches", "domains") for a in weights(run, part).values()]
    stored = np.concatenate([a.reshape(-1, 784) for a in arrays if a.size and a.size % 784 == 0])
    stored = stored[stored.any(axis=1)].astype(float)
    likeness = np.corrcoef(stored, pictures.reshape(-1, 784))[: len(stored), len(stored) :]
    assert np.abs(likeness).max() < 0.6
    assert set(model_of(run).memory.replay.labels) == {0, 1}


def test_adopt_guesses_between_no_scalings_that_fit_alike_and_answer_otherwise():
    """It calls an image dark or bright, and is as sure of that at 0..1 as at -1..1."""
    layers = [keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(2)]
    own = keras.Sequential([keras.Input((16, 16, 1)), keras.layers.Conv2D(1, 1), *layers])
    own.set_weights(
        [np.ones((1, 1, 1, 1)), np.zeros(1), np.array([[-35, 35]]), np.array([14, -14])]
    )
    own.save("own.keras")
    greys = np.array([20, 30, 40, 50, 60, 70, 135, 140, 145, 150, 200, 210, 220, 230, 240, 250])
    images = np.broadcast_to(greys[:, None, None], (16, 16, 16)).astype(np.uint8)
    with pytest.raises(cidatf.InputError, match=r"cannot tell .*'0\.\.1'.* apart"):
        cidatf.adopt("own.keras", "run", class_names="dark,bright", images=images)


def test_splits_are_not_taken_for_classes():
    write_textures("data", textures([0, 1], 2)[0], ["train", "train", "test", "test"])
    with pytest.raises(cidatf.InputError, match="holds the splits 'test', 'train'"):
        cidatf.train("data", "run")


def test_one_image_in_another_range_is_not_read_as_black():
    images, labels = digits("01", each=20)
    model = cidatf.load(cidatf.train((images.astype(np.float32), labels), "run", **LEARN))
    with pytest.raises(cidatf.InputError, match="--pixel_range"):
        model.predict(images[0] / 255)
