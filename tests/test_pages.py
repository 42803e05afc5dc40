"""The pages, in a real browser and opened from disk."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import cidatf
from benchmarks.browser import Browser
from cidatf.data.readers import read
from cidatf.data.sheets import SheetRow
from cidatf.reports.review import Questions, review_page
from tests.support import QUICK, rows_of
from tests.textures import textures, write_textures

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not on PATH"),
]
SIGNS = ["danger", "keep_right", "limit 30", "limit 50", "ahead"]


@pytest.fixture
def browser(tmp_path):
    yield (opened := Browser(tmp_path / "profile"))
    opened.close()
    assert opened.errors == []


def review_of(names, count=6):
    """Every guess is the first class."""
    images = read("images", write_textures("set", *textures(range(4), 15)), labeled=False)
    scores, picks = np.eye(len(names))[np.arange(60) % len(names)], np.arange(count)
    scores[picks] = np.eye(len(names))[0]
    questions = Questions(images, names, picks, scores, picks < 0, picks < 0, picks[:0], ())
    rows = [SheetRow(path, "", names[0], None, "") for path in images.ids[picks]]
    Path("review.html").write_text(review_page(questions, rows), encoding="utf-8")
    return Path("review.html")


def click(browser, selector):
    browser.value(f"document.querySelector('{selector}').click()")


def texts(browser, selector):
    return browser.value(f"[...document.querySelectorAll('{selector}')].map(n => n.innerText)")


def saved(browser):
    click(browser, "#save")
    return rows_of(browser.downloaded("labels.csv"))


def test_the_skipped_tour_leaves_other_answers_alone(browser):
    browser.open(review_of(SIGNS))
    browser.press("s", "2", "3", "s", "4", "s")
    click(browser, "#skipped")
    browser.press("Enter", "5", "s")
    assert texts(browser, "#grid h3")[-1] == "Skipped: 1"
    browser.press("ArrowLeft", "ArrowLeft")
    assert texts(browser, ".guess .name") == ["limit 50"]
    browser.press("Enter", "g")
    rows = saved(browser)
    assert [row["label"] for row in rows] == [*SIGNS[:3], "ahead", "limit 50", ""]
    assert rows[-1]["guess"] == "(skipped)"
    assert browser.downloaded("labels.csv").read_bytes().startswith(b"\xef\xbb\xbf")


@pytest.mark.parametrize(("classes", "keys"), [(5, "6677"), (20, "5566")])
def test_a_new_class_keeps_its_key(browser, classes, keys):
    browser.open(review_of([f"class {n}" for n in range(classes)]))
    browser.press("n", *"yield", "Enter", "n", *"stop", "Enter", *keys)
    assert [row["label"] for row in saved(browser)] == [
        "yield",
        "stop",
        "yield",
        "yield",
        "stop",
        "stop",
    ]


@pytest.mark.parametrize(
    ("names", "keys", "labels"),
    [
        ([*"0123456789", "blank"], "309q", [*"309", "blank"]),
        ([str(n) for n in range(20)], "7300", [*"7300"]),
        (["10", "1", "S", "cup"], "1s4l", ["1", "S", "cup", "10"]),
    ],
)
def test_a_class_that_is_named_by_one_character_has_that_key(browser, names, keys, labels):
    browser.open(review_of(names, 4))
    browser.press(*keys)
    assert [row["label"] for row in saved(browser)] == labels


def test_a_class_keeps_its_key_on_every_page_of_a_lineage(browser, photo_base, light_exports):
    def keys(page):
        browser.open(Path(page))
        own = texts(browser, "#choices kbd:first-child")
        return dict(zip(texts(browser, "#choices .name"), own, strict=True))

    names = dict(zip("0123", ("west", "south", "north", "east"), strict=True))
    cidatf.edit(photo_base, "named", rename=names, quiet=True)
    write_textures("june", *textures(range(6), 9, style=1))
    cidatf.edit("savedmodels/photos", "fewer", retire="south", quiet=True)
    cidatf.review("savedmodels/photos", "june", "sheet", quiet=True)
    assert keys("sheet/review.html") == {"west": "1", "north": "3", "east": "4"}
    shots = textures([4, 5], 1, style=1, seed=1)[0], ["zenith", "down"]
    options = QUICK | {"export": True, "target": "june", "shots": shots}
    assert cidatf.upgrade("savedmodels/photos", output_dir="held", **options).held
    assert keys("held/compare.html") == keys("sheet/review.html") | {"zenith": "5", "down": "6"}


def test_no_image_is_answered_or_skipped_unseen(browser):
    browser.open(review_of(SIGNS))
    x, y = browser.value("(r => [r.x + 9, r.y + 9])(part('choices').getBoundingClientRect())")
    for count in (1, 2):
        for kind in ("mousePressed", "mouseReleased"):
            where = {"x": x, "y": y, "button": "left", "clickCount": count}
            browser.send("Input.dispatchMouseEvent", type=kind, **where)
    browser.press("n", *"Junk", "Enter", "g", "ArrowLeft")
    assert texts(browser, "#count") == ["Image 2 of 6 · 2 labeled"]
    browser.press("g")
    assert [row["label"] for row in saved(browser)] == ["danger", "(junk)", "", "", "", ""]


def test_back_returns_to_an_image_that_the_skipped_tour_has_just_labeled(browser):
    browser.open(review_of(SIGNS, 4))
    browser.press("s", "1", "s", "1")
    click(browser, "#skipped")
    browser.press("2", "ArrowLeft", "3", "4")
    assert [row["label"] for row in saved(browser)] == ["limit 30", "danger", "limit 50", "danger"]


def test_the_class_buttons_are_in_sight_in_half_a_window(tmp_path, request):
    narrow = Browser(tmp_path / "profile", width=683)
    request.addfinalizer(narrow.close)
    narrow.open(review_of(SIGNS))
    assert narrow.value("part('choices').getBoundingClientRect().bottom <= innerHeight")


def test_a_slip_makes_no_class_unasked(browser):
    browser.open(review_of(SIGNS, 4))
    browser.press("c", *"dnager", "Enter")
    assert "Did you mean “danger”" in texts(browser, "#ask")[0]
    browser.press("Enter", "n", *"keep-right", "Enter", "Enter")
    browser.press("c", *"tram", "Enter", "Enter", "Enter", "y", "n", *"limit 70", "Enter")
    assert [row["label"] for row in saved(browser)] == ["danger", "keep_right", "tram", "limit 70"]


def test_undo_takes_a_mistyped_class_back_and_s_a_clicked_answer(browser):
    browser.open(review_of(SIGNS, 4))
    browser.press("n", *"yeild", "Enter", "u", "n", *"yield", "Enter", "2", "ArrowLeft", "s")
    assert texts(browser, "#status") == ["Image 2: still “keep_right”."]
    browser.press("s", "s")
    click(browser, "#grid button")
    browser.press("s")
    click(browser, "#skipped")
    browser.press("s", "ArrowLeft", "ArrowLeft", "s", "s", "1", "g")
    assert [row["label"] for row in saved(browser)] == ["yield", "", "danger", ""]


def test_save_first_shows_the_answers_and_a_click_mends_one(browser):
    browser.open(review_of(SIGNS))
    browser.press("1", "1", "2")
    click(browser, "#save")
    assert texts(browser, "#grid h3") == ["danger: 2", "keep_right: 1"]
    assert not browser.downloads.exists()
    click(browser, "#grid button")
    browser.press("2")
    assert [row["label"] for row in saved(browser)][:4] == [
        "keep_right",
        "danger",
        "keep_right",
        "",
    ]


def test_twelve_classes_a_new_one_and_the_legend_fit_a_small_laptop(browser):
    browser.open(review_of([f"a longer name {n}" for n in range(12)]))
    browser.press("n", *"new", "Enter")
    bottom = "n => n.getBoundingClientRect().bottom"
    ends = browser.value(f"[...document.querySelectorAll('#choices button')].map({bottom})")
    frame, legend = browser.value(f"[part('choices'), part('actions')].map({bottom})")
    assert len(ends) == 13 and max(ends) <= frame < legend <= 650


def test_the_report_opens_with_what_a_user_asks_first(browser, photo_base, light_exports, capsys):
    cidatf.export(photo_base, quiet=True)
    paths = write_textures("new", *textures(range(4), 15, style=1))
    junk = write_textures("new", *textures([7], 6))
    Path("new/notes.txt").touch()
    images, labels = textures(range(4), 12, style=1, seed=1)
    data = {"target": "new", "reject": junk[:3], "test": textures(range(4), 9, style=1, seed=2)}
    data["shots"] = images, np.array([1, 0, 2, 3])[labels]
    options = QUICK | {"report": True, "export": True, "effort": 0.2}
    run = cidatf.upgrade(photo_base, output_dir="run", **data, **options)
    browser.open(Path("run/report.html"))
    accuracy, service, step = texts(browser, "#summary td")
    assert accuracy.startswith(
        f"100.0% before, and {run.metrics['test']['after']['all']:.1%} after"
    )
    assert "is held" in service and step.startswith("cidatf cida --model=")
    said = capsys.readouterr().err.split("warning: ")[1:]
    assert said and [w.split() for w in texts(browser, "#warnings li")] == [w.split() for w in said]
    verdict = run.metrics["verdict"]
    alarmed = [name for name in verdict["checks"] if f"({name}: " in " ".join(verdict["reasons"])]
    assert alarmed and texts(browser, ".marked code") == alarmed
    findings = [text.split(":")[0] for text in texts(browser, "#checks .marked td:last-child")]
    assert findings == [verdict["alarms"][name][0] for name in alarmed]
    assert "refuted" in texts(browser, "#claims .marked td") and verdict["level"] == "failed"
    shown = "[...document.querySelectorAll('#classes tr:not(#junk) img')].map(n => n.alt)"
    assert set(browser.value(shown)) <= set(map(str, paths)) and texts(browser, "#junk")
    phone = {"width": 390, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    browser.send("Emulation.setDeviceMetricsOverride", **phone)
    assert browser.value("document.documentElement.scrollWidth") <= 390
    cidatf.promote(run, force=True, quiet=True)
    browser.open(Path("run/report.html"))
    assert texts(browser, "#summary td")[:2] == [
        accuracy,
        "The model was forced into service, past the gate.",
    ]
    assert texts(browser, "#summary code")[0].startswith("cidatf drift --model=")


def test_drift_and_groups_say_what_to_run(tmp_path, photo_base, request):
    narrow = Browser(tmp_path / "profile", width=390)
    request.addfinalizer(narrow.close)
    same, moved = "a_folder_with_a_rather_long_name/january", "a_folder_with_a_rather_long_name/may"
    write_textures(same, *textures(range(4), 12, seed=1))
    write_textures(moved, *textures(range(6), 12, style=4))
    batch = cidatf.drift(photo_base, [same, moved], "drift", quiet=True)["batches"][1]
    narrow.open(Path("drift/drift.html"))
    assert batch["message"] in texts(narrow, "#finding")[0]
    assert texts(narrow, "#verdict code") == [batch["next"]]
    assert len(texts(narrow, "tr:nth-child(3) .marked")) == len(batch["alarms"]) > 0
    assert narrow.value("document.documentElement.scrollWidth") <= 390
    assert narrow.value("[...document.querySelectorAll('svg text')].every(n => n.getBBox().x >= 0)")
    for images, step in (moved, "cida --model"), (same, "review --model"):
        cidatf.discover(photo_base, images, "found", overwrite=True, quiet=True)
        narrow.open(Path("found/groups.html"))
        text = texts(narrow, "body")[0]
        assert step in texts(narrow, "#next")[0]
        assert ("Rename" in text) == ("--reject" in text) == (images == moved)


@pytest.mark.skipif(not shutil.which("firefox-esr"), reason="Firefox is not on PATH")
def test_firefox_keeps_the_work_through_a_reload_and_saves_it(tmp_path, request):
    from marionette_driver import Wait
    from marionette_driver.marionette import Marionette

    prefs = {"browser.download.folderList": 2, "browser.download.dir": str(tmp_path)}
    firefox = Marionette(bin=shutil.which("firefox-esr"), headless=True, prefs=prefs, port=0)
    request.addfinalizer(firefox.cleanup)
    firefox.start_session()
    page = review_of(SIGNS, 3).absolute().as_uri()

    def press(keys):
        firefox.actions.sequence("key", "keyboard").send_keys(keys).perform()

    firefox.navigate(page)
    press("2")
    # Not a reload, which would keep the tab's own history too.
    firefox.navigate("about:blank"), firefox.navigate(page)
    press("3j")
    firefox.find_element("id", "save").click()
    Wait(firefox, 30).until(lambda _: Path("labels.csv").is_file() and rows_of("labels.csv"))
    assert [row["label"] for row in rows_of("labels.csv")] == ["keep_right", "limit 30", "(junk)"]
