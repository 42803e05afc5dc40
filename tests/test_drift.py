"""Each kind of change gets its own finding, and no change gets none."""

import dataclasses
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import apps.drift
import cidatf
from cidatf.checks.drift import NEW_GROUP, Batch
from cidatf.model.profiles import Profile
from tests.support import FORMAT1, QUICK, ROOT, digits, user_environment, write_folder


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    images, labels = digits("01234", name="mnist", each=200)
    folder = tmp_path_factory.mktemp("drift")
    return cidatf.train((images, labels), folder, **QUICK | {"effort": 0.4}).output_dir


def fresh(classes, each):
    images, _ = digits(classes, name="mnist", each=200 + each)
    return images.reshape(len(classes), -1, *images.shape[1:])[:, 200:].reshape(
        -1, *images.shape[1:]
    )


def test_each_change_is_told_from_the_others(model):
    noise = np.random.default_rng(0).integers(256, size=(25, 28, 28, 1), dtype=np.uint8)
    batches = {
        "unchanged": fresh("01234", 20),
        "class_shares": np.concatenate([fresh("1", 70), fresh("0234", 8)]),
        "unknown_images": np.concatenate([fresh("01234", 15), noise]),
        "shifted": np.roll(fresh("01234", 20), 4, axis=2),
    }
    found = cidatf.drift(model, list(batches.values()), quiet=True)["batches"]
    assert [batch["finding"] for batch in found] == list(batches)
    assert [batch["needs_action"] for batch in found] == [False, False, True, True]
    assert [bool(batch["next"]) for batch in found] == [False, True, True, True]
    assert all(int(name.partition("#")[2]) >= 75 for name in found[2]["most_changed"])


def test_the_command_exits_with_4_and_an_upgrade_settles_it(model, capsys):
    usual, moved = fresh("01234", 40), np.roll(fresh("01234", 60), 4, axis=2)
    for name, images in (("may", usual), ("<b>june", moved[::2]), ("july", moved[1::2])):
        write_folder(name, (images, [""] * len(images)), flat=True)
    assert apps.drift.main([f"--model={model}", "--images=may"]) == 0
    assert apps.drift.main([f"--model={model}", "--images=may,<b>june"]) == 4
    assert "--target='<b>june'" in capsys.readouterr().out
    assert json.loads(Path("runs/drift/drift.json").read_text())["needs_action"]
    page = Path("runs/drift/drift.html").read_text()
    assert "<b>" not in page and "<polyline" in page
    cidatf.upgrade(model, target="<b>june", output_dir="run", **QUICK | {"effort": 0.1})
    assert apps.drift.main(["--model=run", "--images=may,july"]) == 0
    Path("runs/drift/drift.json").write_text('{"mine": 1}')
    assert apps.drift.main(["--model=run", "--images=may"]) == 2


@pytest.mark.slow
def test_the_nightly_script_prepares_a_page_when_the_images_have_changed(model):
    moved = np.roll(fresh("01234", 6), 4, axis=2)
    write_folder("new images", (moved, [""] * len(moved)), flat=True)
    environment = user_environment() | {"CIDATF": str(Path(sys.executable).with_name("cidatf"))}
    command = [ROOT / "docs" / "nightly.sh", model, "new images", "checks"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 4 and "shifted" in done.stdout
    (today,) = Path("checks").iterdir()
    assert {"drift.html", "review.html"} <= {file.name for file in today.iterdir()}


def test_a_model_of_format_1_sees_a_shift_and_says_what_it_cannot():
    batches = [f"{FORMAT1}/images.npz@{split}" for split in ("source", "far")]
    same, far = cidatf.drift(FORMAT1 / "frozen", batches, quiet=True)["batches"]
    assert (same["finding"], far["finding"]) == ("unchanged", "shifted")
    assert same["not_measured"].keys() == {"unknown_images", "class_shares"}


def test_too_few_images_are_refused(model):
    with pytest.raises(cidatf.InputError, match="at least 20 distinct images"):
        cidatf.drift(model, fresh("01", 5))


def test_a_profile_shows_no_image():
    points = np.random.default_rng(0).normal(0, 1, (200, 50)).astype("f4")
    points[-1] += 100
    profile = Profile.fit(points, np.ones(2), seed=0, with_axes=False)
    assert profile.distances_of(points).min() > 3


def test_a_group_of_new_photos_is_found_though_none_is_far(photo_base):
    rng = np.random.default_rng(0)
    spreads = np.where(np.arange(96) < 10, 3, 1)

    def drawn(count):
        return (spreads * rng.normal(size=(count, 96))).astype("f4")

    profile = Profile.fit(drawn(300), np.full(4, 75), seed=0, with_axes=True)
    model = dataclasses.replace(cidatf.load(photo_base), profiles=(profile,))
    model = dataclasses.replace(model, replay=model.replay.only([]))
    usual, mixed = drawn(100), drawn(100)
    mixed[:25] = 0.9 * mixed[:25] + 0.7 * (np.arange(96) >= 50)
    found = [NEW_GROUP.measure(Batch(model, b, np.arange(100) % 4)) for b in (usual, mixed)]
    assert [NEW_GROUP.rank(finding) for finding in found] == [0, 1]
