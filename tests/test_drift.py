"""Each kind of change gets its own finding, and no change gets none."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.linear_model import Ridge

import apps.drift
import cidatf
from cidatf.model.probes import Probe, independent_count, left_out_ridge, near_copies
from cidatf.model.profiles import Profile
from tests.support import FORMAT1, QUICK, ROOT, digits, model_of, user_environment, write_folder
from tests.textures import textures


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
    profile = Profile.fit(points, np.ones(2), seed=0)
    assert profile.distances_of(points).min() > 3


def test_a_new_class_that_lies_among_the_known_ones_is_found(model):
    batch = np.concatenate([fresh("01234", 24), digits("89", name="mnist", each=30)[0]])
    (found,) = cidatf.drift(model, batch, quiet=True)["batches"]
    assert found["finding"] == "unknown_images" and found["checks"]["new_group"] < 0.01
    assert np.mean([int(name.partition("#")[2]) >= 120 for name in found["most_changed"]]) > 0.6


def test_a_probe_is_dropped_when_training_moves_its_features(model):
    shots = digits("5", name="mnist", each=2)
    run = cidatf.upgrade(model, shots=shots, output_dir="run", **QUICK)
    probes = [[p.probe is not None for p in model_of(m).memory.profiles] for m in (model, run)]
    assert probes == [[True], [False]]


def test_left_out_outputs_are_those_of_a_ridge_that_is_fitted_again():
    rng = np.random.default_rng(0)
    design, wanted, penalties = rng.normal(size=(30, 8)), rng.normal(size=(30, 3)), rng.random(30)
    hidden = (rng.random((30, 30)) < 0.1) | np.eye(30, dtype=bool)

    def fitted(rows):
        return Ridge(1, fit_intercept=False).fit(design[rows], wanted[rows], 1 / penalties[rows])

    weights, outputs = left_out_ridge(design, wanted, penalties, hidden)
    np.testing.assert_allclose(weights.T, fitted(slice(None)).coef_, atol=1e-8)
    again = [fitted(~rows).predict(design)[row] for row, rows in enumerate(hidden)]
    np.testing.assert_allclose(outputs, again, atol=1e-8)


@pytest.mark.parametrize("frames", [1, 4])
def test_a_probe_knows_how_often_it_doubts_fresh_images_though_its_own_came_in_series(frames):
    rng = np.random.default_rng(0)
    means = 0.4 * rng.normal(size=(3, 200))
    labels = np.arange(2000) % 3
    scenes = means[labels] + rng.normal(size=(2000, 200))
    seen = scenes[:150].repeat(frames, axis=0) + 0.1 * rng.normal(size=(150 * frames, 200))
    assert independent_count(near_copies(seen)) == pytest.approx(150, rel=0.05)
    margins, rates = Probe.fit(seen, labels[:150].repeat(frames)).judge(scenes[150:])
    assert np.mean(margins < 0) == pytest.approx(rates.mean(), abs=0.07)


def test_frames_of_a_few_known_objects_raise_no_alarm(model):
    rng, objects = np.random.default_rng(0), fresh("01234", 1)
    batches = [objects[rows].repeat(60 // len(rows), axis=0) for rows in ([0], [3], [0, 2, 4])]
    batches = [(b + rng.normal(0, 4, b.shape)).clip(0, 255).astype("u1") for b in batches]
    found = cidatf.drift(model, batches, quiet=True)["batches"]
    assert [batch["finding"] for batch in found] == ["unchanged"] * 3


def test_a_camera_that_has_gone_blank_is_not_taken_for_one_object(model):
    blank = np.random.default_rng(0).integers(250, 256, (40, 28, 28, 1), dtype=np.uint8)
    assert cidatf.drift(model, blank, quiet=True)["needs_action"]


@pytest.mark.parametrize("known_each", [0, 10])
def test_a_new_class_that_moves_the_mean_is_sent_to_review(photo_base, known_each):
    batch = np.concatenate(
        [textures([5], 40)[0], textures(range(4), 10, seed=1)[0][: 4 * known_each]]
    )
    (found,) = cidatf.drift(photo_base, batch, quiet=True)["batches"]
    assert found["checks"]["shifted"] < 0.9
    assert found["finding"] == "unknown_images" and "cidatf review" in found["next"]


def test_the_probe_of_a_network_of_few_images_raises_no_alarm_on_fresh_ones():
    images, labels = digits("012", name="mnist", each=60)
    is_taught = np.arange(len(images)) % 3 == 0
    run = cidatf.train((images[is_taught], labels[is_taught]), "run", **QUICK | {"effort": 0.1})
    (found,) = cidatf.drift(run, images[~is_taught], quiet=True)["batches"]
    assert found["checks"]["new_group"] > 0.1
