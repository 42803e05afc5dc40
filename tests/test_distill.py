"""Students: how they learn, what they must keep, and how they pass the gate."""

import dataclasses
import json
import shutil
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import apps.distill
import cidatf
from cidatf.learn.student import teaching
from cidatf.model.folder import ModelFolder
from tests.support import (
    QUICK,
    ROOT,
    digits,
    python,
    rows_of,
    same_arrays,
    true_label,
    weights,
    write_rows,
)
from tests.test_formats import called_as_told
from tests.textures import textures, write_textures

EDGE = Path("edge")
SMALL = {"effort": 0.1, "image_size": 32, "quiet": True, "export_dir": EDGE}
CLASSES = range(4)


@pytest.fixture(scope="module")
def pupil(tmp_path_factory):
    """Stands in for the pretrained MobileNet, with layers that are named as its are."""
    keras.utils.set_random_seed(1)
    layers = [keras.Input((32, 32, 3)), keras.layers.Rescaling(1 / 50, -2.2)]
    for stage, width in ((2, 16), (3, 48)):
        layers.append(keras.layers.Conv2D(width, 3, 2, activation="relu", name=f"blocks_{stage}"))
    keras.Sequential(layers).save(file := tmp_path_factory.mktemp("pupil") / "pupil.keras")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            teaching, "STUDENT", dataclasses.replace(teaching.STUDENT, backbone=str(file))
        )
        yield


@pytest.fixture(scope="module")
def distilled(pupil, photo_base, tmp_path_factory):
    folder = tmp_path_factory.mktemp("distilled")
    options = SMALL | {"export_dir": folder / EDGE, "cache_dir": tmp_path_factory.mktemp("cache")}
    run = cidatf.distill(photo_base, textures(CLASSES, 150, seed=1)[0], folder / "small", **options)
    assert run.verdict == "ok" and not run.held
    return folder


@pytest.fixture
def served(distilled, light_exports):
    """The run `small`, which is in service in `edge`."""
    shutil.copytree(distilled, ".", dirs_exist_ok=True)


def accuracy(model, data):
    return np.mean(np.array(cidatf.predict(model, data[0]).labels, int) == data[1])


def network_of(model):
    return cidatf.inspect(model, quiet=True)["backbone"]


def test_the_student_answers_everywhere_and_needs_no_teacher_to(served, photo_base):
    fresh = textures(CLASSES, 5, seed=2)
    paths, folder = write_textures("fresh", *fresh), ModelFolder("small")
    expected = folder.predictor("student").predict(paths)
    assert not np.allclose(expected.unknown, folder.predictor().predict(paths).unknown, atol=1e-3)
    assert same_arrays(weights("small"), weights(photo_base)) and accuracy("small", fresh) == 1
    assert cidatf.evaluate("small", "fresh", quiet=True)["model"]["accuracy"] == 1
    serve = tf.saved_model.load(EDGE / "1").signatures["serving_default"]
    answer = serve(image_bytes=tf.constant([path.read_bytes() for path in paths]))
    np.testing.assert_allclose(answer["unknown"], expected.unknown, atol=1e-4)
    for file in Path().rglob("backbone.keras"):
        file.unlink()
    for found in (cidatf.predict(EDGE, paths), cidatf.load("small").predict(paths)):
        np.testing.assert_allclose(found.probabilities, expected.probabilities, atol=1e-5)
    assert cidatf.predict("small", textures([7, 9], 5)[0]).is_unknown.mean() > 0.8
    Path("fresh/broken.jpg").write_text("no image")
    with pytest.raises(cidatf.InputError, match=r"broken\.jpg"):
        cidatf.predict("small", "fresh")
    assert len(cidatf.predict("small", "fresh", skip_bad_images=True).paths) == len(paths)


def test_an_upgrade_ends_in_a_student_that_keeps_what_the_target_lacks(served):
    data = {"target": textures([0, 1, 4], 40, 1)[0], "shots": textures([4], 1, 1, seed=3)}
    run = cidatf.upgrade(EDGE, output_dir="more", effort=0.2, quiet=True, unattended=True, **data)
    assert not run.held and run.metrics["student"]["agreement"] > 0.9
    assert network_of(EDGE) == "pupil.keras" and cidatf.load(EDGE).class_names == tuple("01234")
    assert accuracy(EDGE, textures(CLASSES, 10, seed=2)) > 0.9
    assert accuracy(EDGE, textures([4], 10, 1, seed=2)) > 0.9
    cidatf.edit(EDGE, "tidy", rename="1=0", retire="4", quiet=True)
    assert network_of(EDGE) == "pupil.keras"
    assert cidatf.predict(EDGE, textures([1, 2], 1)[0]).labels == ["0", "2"]


def test_a_new_class_that_the_student_has_hardly_seen_is_held(served):
    run = cidatf.upgrade(EDGE, output_dir="more", shots=textures([4], 1), effort=0.1, quiet=True)
    assert run.held and "No image is at hand" in run.metrics["service"]["reasons"][0]


def test_an_upgrade_goes_to_the_students_folder_and_has_its_margin_only_against_a_large_model(
    served, photo_base
):
    data = {
        "reject": textures([7], 5)[0],
        "target": textures(CLASSES, 150, seed=5)[0],
        "effort": 0.1,
        "quiet": True,
    }
    assert cidatf.upgrade("small", output_dir="next", **data).metrics["export"] == str(EDGE / "2")
    assert cidatf.predict(EDGE, textures([7], 3, seed=2)[0]).unknown.tolist() == [1, 1, 1]
    assert cidatf.promote(
        shutil.copytree(photo_base, "teacher"), export_dir="large", quiet=True
    ).in_service
    other = cidatf.upgrade("small", output_dir="other", export_dir="large", **data)
    claims = [
        json.loads(Path(run, "metrics.json").read_text())["service"] for run in ("next", other)
    ]
    assert ["than the large model" in str(each["claims"]) for each in claims] == [False, True]


def test_a_student_of_a_grey_teacher_learns_the_pixels_that_it_will_be_given(pupil, base):
    sets = digits("012", each=60), digits("012", "test", each=30)
    (images, _), test = ((([0, 0, 255] + x * [1, 1, -1]).astype("u1"), y) for x, y in sets)
    run = cidatf.distill(base, images, "small", test=test, **SMALL | {"export": False})
    served = np.mean(cidatf.predict(run, test[0], force=True).labels == test[1])
    assert served == pytest.approx(run.metrics["student"]["test"]) and served > 0.6


def test_f2l_goes_on_from_a_student_and_can_be_distilled_again(served):
    images = [textures(CLASSES, 50, style)[0] for style in (0, 1)]
    run = cidatf.follow(EDGE, targets=images[1:], output_dir="dusk", effort=0.1, quiet=True)
    assert not run.held and network_of(EDGE) == "pupil.keras" and not (EDGE / "specialist").exists()
    again = cidatf.distill(
        EDGE, [each[::-1] for each in images], "again", **SMALL | {"force": True}
    )
    assert (
        ModelFolder(again).has("specialist")
        and len(ModelFolder(again).lineage.last["domains"]) == 2
    )


def test_a_student_that_lacks_a_class_or_a_domain_is_held_and_they_are_named(
    pupil, photo_base, light_exports
):
    dark = textures(CLASSES, 30, style=5)
    data = {"target": dark[0], "shots": (dark[0][::6], dark[1][::6]), "force": True}
    teacher = cidatf.upgrade(photo_base, output_dir="dark", **QUICK | data)
    run = cidatf.distill(teacher, textures(range(3), 40, 5, 1)[0], "small", margin=30, **SMALL)
    reasons = " ".join(run.metrics["service"]["reasons"])
    assert run.held and "it knows '3'" in reasons and "from the run photos" in reasons
    assert "run dark" not in reasons
    assert not cidatf.promote(run, textures(CLASSES, 40, 5, 2), export_dir=EDGE).in_service
    data = {"target": textures(range(3), 60, 5, 3)[0], "export_dir": EDGE, "effort": 0.1}
    later = cidatf.upgrade(run, output_dir="later", quiet=True, **data)
    assert later.held and "it knows '3'" in " ".join(later.metrics["service"]["reasons"])
    both = [textures(CLASSES, 25, style, 1)[0] for style in (0, 5)]
    assert not cidatf.distill(later, both, "both", margin=30, **SMALL).metrics["verdict"]["forgets"]


def test_where_agreement_cannot_bound_the_loss_labels_do(pupil, photo_base, light_exports, capsys):
    write_textures("images", *textures(CLASSES, 20, seed=1))
    flags = [f"--model={photo_base}", "--images=images", "--export_dir=edge", "--image_size=32"]
    assert apps.distill.main([*flags, "--effort=0.1", "--output_dir=small", "--unattended"]) == 3
    said = capsys.readouterr().out
    assert "images a second" in said and "at most 3 points worse" in said and not EDGE.exists()
    assert "more --images" in said
    assert not cidatf.promote("small", "images", export_dir=EDGE).in_service
    shutil.copytree("small", "copy")
    for images, is_enough in (
        (textures(CLASSES, 10, seed=7), False),
        (textures(CLASSES, 150), True),
    ):
        assert cidatf.promote("copy", images=images[0], export_dir="two").in_service == is_enough
    assert cidatf.promote("small", textures(CLASSES, 50, seed=2), export_dir=EDGE).in_service


def test_true_labels_outrank_a_teacher_that_is_wrong(pupil, photo_base, light_exports):
    swapped = cidatf.edit(photo_base, "swapped", rename="0=1,1=0", export=False, quiet=True)
    images, labels = textures(CLASSES, 60, seed=1)
    write_textures("images", images, labels)
    shots = textures(CLASSES, 3, seed=4)
    run = cidatf.distill(swapped, "images", "small", shots=shots, **SMALL)
    assert (
        accuracy(run, textures(CLASSES, 10, seed=2)) > 0.9
        and run.metrics["student"]["agreement"] < 0.6
    )
    assert run.held and cidatf.promote(run, textures(CLASSES, 10, seed=2), quiet=True).in_service


def test_the_sheet_of_a_held_student_holds_only_images_that_it_never_saw(
    pupil, photo_base, light_exports
):
    swapped = cidatf.edit(photo_base, "swapped", rename="0=1,1=0", export=False, quiet=True)
    write_textures("images", *textures(CLASSES, 40, seed=1))
    run = cidatf.distill(swapped, "images", "small", shots=textures([0, 1], 5, seed=4), **SMALL)
    rows = rows_of("small/compare.csv")
    assert run.held and 0 < len(rows) <= run.metrics["student"]["held_out_images"] / 2 + 2
    sheet = write_rows("filled.csv", [row | {"label": true_label(row)} for row in rows])
    assert cidatf.promote(run, sheet, export_dir=EDGE, quiet=True).in_service


def test_the_teacher_answers_the_very_crops_that_teach_and_effort_buys_more(
    pupil, photo_base, monkeypatch
):
    seen = []

    def look(architecture, views, config, session):
        seen.append((views.originals, views.pixels(np.arange(len(views))), views.probabilities))
        return architecture.backbone

    monkeypatch.setattr(teaching, "tuned_backbone", look)
    images = textures(CLASSES, 15, seed=1)[0]
    for effort in (0.5, 1):
        cidatf.distill(
            photo_base, images, f"{effort}", **SMALL | {"effort": effort, "export": False}
        )
    (_, fewer, _), (originals, pixels, answers) = seen
    assert originals < len(fewer) == len(pixels) // 2
    assert len(np.unique(pixels, axis=0)) > 0.95 * len(pixels), "a crop may be the whole image"
    teachers = cidatf.predict(photo_base, pixels[originals:]).probabilities
    assert (answers[originals:].argmax(axis=1) == teachers.argmax(axis=1)).all()


def test_a_killed_run_goes_on_to_the_same_student(pupil, photo_base, capsys):
    class Kill(keras.callbacks.Callback):
        def on_epoch_begin(self, epoch, logs=None):
            if epoch:
                raise KeyboardInterrupt

    data = photo_base, textures(CLASSES, 20, seed=1)[0]
    options = SMALL | {"effort": 0.3, "export": False}
    whole = cidatf.distill(*data, "whole", **options)
    with pytest.raises(KeyboardInterrupt):
        cidatf.distill(*data, "killed", callbacks=[Kill()], **options)
    with pytest.raises(cidatf.HeldError, match="at most 3 points worse"):
        cidatf.export(whole)
    resumed = cidatf.distill(*data, "killed", **options | {"quiet": False})
    assert "Resuming" in capsys.readouterr().out
    first, last = resumed.metrics["losses"]["tune the student"]
    assert (
        resumed.metrics["losses"] == whole.metrics["losses"]
        and last["features"] < first["features"]
    )
    assert same_arrays(weights(whole, "student"), weights(resumed, "student"))


def test_bad_input_is_refused_before_training(pupil, photo_base):
    images = textures(CLASSES, 20)[0]
    shutil.copytree(photo_base, "failed")
    manifest = json.loads((file := Path("failed/model/manifest.json")).read_bytes())
    manifest["lineage"]["runs"][-1]["verdict"] = "failed"
    file.write_text(json.dumps(manifest))
    for model, given, more, message in [
        (photo_base, images[:49], {}, "at least 50"),
        (photo_base, images[[0, 1] * 40], {}, "there are 2"),
        (photo_base, images, {"shots": textures([5], 1)}, "teacher lacks '5'"),
        (photo_base, images, {"margin": 0.03}, "--margin must be"),
        (photo_base, "missing,folders", {}, "does not exist"),
        ("failed", images, {}, "was 'failed'"),
    ]:
        with pytest.raises(cidatf.InputError, match=message):
            cidatf.distill(model, given, "small", **SMALL | more)
    assert not Path("small").exists()
    run = cidatf.distill("failed", images, "small", **SMALL | {"force": True, "export": False})
    assert not cidatf.promote(run, quiet=True).in_service


_ON_TWO_DEVICES = """
import cidatf, tensorflow as tf
from tests.textures import textures
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)
with tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]).scope():
    images = textures(range(4), 25, seed=1)[0]
    cidatf.distill({teacher!r}, images, "small", margin=30, effort=0.1, export_dir="edge")
"""


@pytest.mark.slow
def test_the_real_student_trains_on_two_devices_and_ships_in_eight_bits(photo_base, capsys):
    python("-c", _ON_TWO_DEVICES.format(teacher=str(photo_base)))
    assert network_of(EDGE) == "mobilenet4"
    assert sum(file.stat().st_size for file in (EDGE / "1").rglob("*")) < 20e6
    images, labels = textures(CLASSES, 2, seed=2)
    # At these sizes, they are decoded whole, at a half, a quarter and an eighth.
    sizes = [(127, 130), (129, 200), (300, 257), (515, 700)] * 2
    large = [np.asarray(Image.fromarray(i).resize(s)) for i, s in zip(images, sizes, strict=True)]
    paths = write_textures("large", large, labels)
    expected = cidatf.predict(EDGE, paths)
    found = json.loads(python(ROOT / "tests" / "serving_client.py", EDGE / "1", *paths).stdout)
    np.testing.assert_allclose(found["probabilities"], expected.probabilities, atol=1e-3)
    # Textures are so alike that rounding moves about 3% of them over the threshold for unknown,
    # which is the limit. So it is checked on those that are not near that threshold.
    many = textures(CLASSES, 100)[0]
    typical = many[np.argsort(cidatf.predict(EDGE, many).unknown)[:200]]
    (export,) = cidatf.export(EDGE, format="litert", int8=True, images=typical)
    assert "images a second" in capsys.readouterr().err
    assert (export / "model.tflite").stat().st_size < 3e6, "in floats it has 5 MB"
    given = np.argmax(called_as_told(export, paths)["probabilities"], axis=1)
    assert given.tolist() == expected.probabilities.argmax(axis=1).tolist()


def test_a_student_that_stops_more_good_parts_is_held_by_every_way_in(
    pupil, photo_base, light_exports
):
    checked, images = textures(CLASSES, 25, seed=2), textures(CLASSES, 150, seed=1)[0]
    flags = {"test": checked, "good": "0", "recall": 0.9, "export": False, "quiet": True}
    teacher = cidatf.edit(photo_base, "teacher", **flags)
    # These teach it that good parts are defects.
    shots = textures([0], 30, seed=4)[0], ["1"] * 30
    options = {"test": checked, "export_dir": EDGE, "quiet": True}
    tested = cidatf.distill(teacher, images, "tested", shots=shots, **SMALL | options)
    assert tested.held and not cidatf.promote(tested, checked, quiet=True).in_service
    with pytest.raises(cidatf.HeldError, match="stops no more good parts"):
        cidatf.export(tested, export_dir=EDGE)
    bare = cidatf.distill(teacher, images, "bare", **SMALL)
    assert bare.held and bare.verdict == "ok"
    assert not cidatf.edit(bare, "asked", recall=0.9, **options).held


def test_a_student_of_a_held_teacher_enters_no_fresh_folder(pupil, photo_base, light_exports):
    cidatf.export(photo_base, quiet=True)
    images, labels = textures(CLASSES, 150, seed=1)
    shots = images[::10], np.array([1, 0, 2, 3])[labels[::10]]
    data = {"target": images, "shots": shots, "effort": 0.2, "quiet": True, "report": False}
    teacher = cidatf.upgrade("savedmodels/photos", output_dir="teacher", **data)
    run = cidatf.distill(teacher, images, "small", **SMALL | {"force": True, "export": False})
    assert teacher.held and run.metrics["student"]["agreement"] > 0.9
    assert not cidatf.promote(run, export_dir=EDGE, quiet=True).in_service and not EDGE.exists()
