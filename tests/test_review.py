"""From the picks to a trained model, by a spreadsheet and by the page."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import apps.review
import cidatf
from benchmarks.browser import Browser
from cidatf.learn.labeling import picks
from cidatf.learn.labeling.evidence import Evidence
from tests.support import QUICK, digits, rows_of, true_label, write_rows
from tests.textures import textures, write_textures

HOSTILE = '=1+</script><img src=x onerror="alert(1)">, "5"'


def filled(sheet, name, label=true_label, delimiter=","):
    """Saves it elsewhere, as a person would after labelling."""
    rows = [row | {"label": row["label"] or label(row)} for row in rows_of(sheet)]
    return write_rows(name, rows, delimiter)


@pytest.fixture
def store():
    """Another style of the four known textures, and two more."""
    write_textures("store", *textures(range(6), 15, style=1))
    return "store"


def clusters(sizes):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    noise = np.random.default_rng(0).normal(0, 0.05, (len(labels), 8))
    return np.eye(8)[labels] + noise, labels


def test_first_picks_reach_a_rare_cluster_and_later_ones_go_where_the_doubt_is():
    points, labels = clusters([100, 100, 4])
    scores, rng = (
        np.eye(2)[labels % 2] * np.where(labels == 1, 0.1, 1)[:, None],
        np.random.default_rng(0),
    )
    first = picks.informative(Evidence(points, 2), scores, 3, rng)
    assert sorted(labels[first]) == [0, 1, 2]
    later = picks.informative(Evidence(points, 2, first, labels[first] % 2), scores, 10, rng)
    assert set(labels[later]) == {1} and len({*first, *later}) == 13


def test_identical_images_still_fill_the_budget():
    with pytest.warns(match="distinct clusters"):
        rows = picks.informative(
            Evidence(np.ones((9, 3)), 2), np.ones((9, 2)), 5, np.random.default_rng(0)
        )
    assert len(set(rows)) == 5


def test_two_rounds_in_a_spreadsheet_teach_a_new_class_and_junk(photo_base, store, capsys):
    flags = [f"--model={photo_base}", "--images=store", "--budget=12", "--output_dir=one"]
    assert apps.review.main(flags) == 0
    assert "--shots=one/labels.csv" in capsys.readouterr().out
    first = rows_of("one/labels.csv")
    assert list(first[0]) == ["path", "label", "guess", "checksum"] and len(first) == 12
    assert all(row["guess"] and not row["label"] for row in first)
    assert set(map(true_label, first)) == set("012345")
    with pytest.raises(cidatf.InputError, match="no row has a label"):
        cidatf.upgrade(photo_base, target=store, shots="one/labels.csv", output_dir="no", **QUICK)

    def label(row):
        return true_label(row).replace("5", "Junk")

    earlier = filled("one/labels.csv", "mail/one.csv", label, ";")
    sheet = cidatf.review(photo_base, store, "two", budget=6, labels=earlier, quiet=True)
    second = rows_of(sheet)
    assert [bool(row["label"]) for row in second] == [False] * 6 + [True] * 12
    assert len({row["path"] for row in second}) == 18
    shots, options = filled(sheet, "mail/two.csv", label), QUICK | {"effort": 0.3}
    run = cidatf.upgrade(photo_base, target=store, shots=shots, output_dir="run", **options)
    assert run.metrics["classes"] == [*"01234"] and run.metrics["disputed_shots"] == []
    scores = cidatf.evaluate(run, store, quiet=True)
    assert scores["model"]["accuracy"] > 0.9 and scores["others_flagged"] > 0.9
    taught = {row["path"] for row in rows_of(sheet) if true_label(row) != "5"}
    assert {str(Path(path).absolute()) for path in scores["shots_among_images"]} == taught
    assert "were trained on with their labels" in capsys.readouterr().err


def test_a_filled_sheet_is_never_replaced(photo_base, store):
    sheet = cidatf.review(photo_base, store, "out", budget=3, quiet=True)
    with pytest.raises(cidatf.InputError, match="pass --overwrite"):
        cidatf.review(photo_base, store, "out", budget=4)
    cidatf.review(photo_base, store, "out", budget=4, overwrite=True, quiet=True)
    text = filled(sheet, sheet).read_bytes()
    with pytest.raises(cidatf.InputError, match="has been changed since"):
        cidatf.review(photo_base, store, "out", labels=sheet, overwrite=True)
    assert sheet.read_bytes() == text


def test_a_wrong_label_is_pointed_out(photo_base, capsys):
    paths = write_textures("known", *textures(range(4), 30, style=1))
    given = [f"{path},{Path(path).parent.name}" for path in paths[::6]]
    wrong = str(paths[1])
    Path("shots.csv").write_text("\n".join(["path,label", *given, f"{wrong},2"]))
    options = QUICK | {"target": "known", "shots": "shots.csv", "effort": 0.2}
    run = cidatf.upgrade(photo_base, output_dir="run", **options)
    assert run.metrics["disputed_shots"] == [{"path": wrong, "label": "2", "looks_like": "0"}]
    assert f"{wrong!r} is labeled '2'" in capsys.readouterr().err
    cidatf.review(photo_base, "known", "out", labels="shots.csv", quiet=True)
    assert f"{wrong!r} is labeled '2'" in capsys.readouterr().err


def test_f2l_gives_a_sheet_to_the_domain_that_holds_its_images(photo_base, store, capsys):
    """Only the labels can tell it that two classes have swapped their looks there."""
    images, labels = textures(range(4), 20, style=2)
    swapped = np.array([{"0": "1", "1": "0"}.get(str(label), str(label)) for label in labels])
    write_textures("far", images, swapped)
    sheet = cidatf.review(photo_base, "far", "out", budget=60, quiet=True)
    data = {"targets": [store, "far"], "tests": [store, "far"], "method": "specialist"}
    options = QUICK | data | {"effort": 0.5, "force": True}
    run = cidatf.follow(photo_base, shots=filled(sheet, "far.csv"), output_dir="run", **options)
    assert ["shots" in epochs[0] for epochs in run.metrics["losses"].values()] == [False, True]
    assert run.metrics["test"]["specialist"]["matrix"][2][2] > 0.9
    with pytest.raises(cidatf.InputError, match="its domain is unclear"):
        cidatf.follow(photo_base, shots=textures([0], 1, style=3), output_dir="no", **options)


def test_picks_among_arrays_become_files_of_the_same_pixels(base):
    images = digits("0123", each=10)[0]
    sheet = cidatf.review(base, images, "out", budget=4, effort=0.02, quiet=True)
    expected = cidatf.predict(base, images).probabilities
    for found in cidatf.predict(base, sheet).probabilities:
        assert np.abs(expected - found).max(axis=1).min() < 1e-5


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not on PATH")
@pytest.mark.slow
def test_from_the_first_key_to_a_trained_model(photo_base, store, tmp_path, request):
    Path(store).rename(folder := Path('<b>"store", {{ 1 }}'))
    rows = rows_of(cidatf.review(photo_base, folder, "out", budget=18, quiet=True))
    page = Path("out/review.html").rename("sent.html")
    browser = Browser(tmp_path / "profile")
    request.addfinalizer(browser.close)
    browser.open(page)
    assert browser.value("document.getElementById('image').naturalWidth") > 0
    browser.press("Enter", autoRepeat=True)
    browser.press("j", "u", "s")
    wanted = [""]
    for number, row in enumerate(rows[1:]):
        if number == 8:
            browser.reload()
        wanted.append({"4": HOSTILE, "5": "(junk)"}.get(true_label(row), true_label(row)))
        shown = browser.value("[...document.querySelectorAll('.name')].map(n => n.textContent)")
        if wanted[-1] == row["guess"]:
            browser.press("Enter")
        elif wanted[-1] in shown:
            browser.press(str(shown.index(wanted[-1]) + 1))
        elif wanted[-1] == "(junk)":
            browser.press("j")
        else:
            browser.press("n" if wanted[-1] == HOSTILE else "c", *wanted[-1], "Enter")
    browser.value("document.getElementById('save').click()")
    saved = browser.downloaded("labels.csv")
    assert [row["label"].removeprefix("'") for row in rows_of(saved)] == wanted
    assert "'" + HOSTILE in [row["label"] for row in rows_of(saved)] and browser.errors == []
    options = QUICK | {"effort": 0.3, "target": folder, "shots": saved}
    run = cidatf.upgrade(photo_base, output_dir="run", **options)
    assert set(cidatf.predict(run, folder / "4").labels) == {HOSTILE}
