"""The job of a user who has no labels: discover, name, upgrade, read the verdict, check."""

import csv
import html.parser
import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import precision_recall_fscore_support

import apps.cida
import apps.discover
import apps.evaluate
import apps.export
import apps.f2l
import apps.predict
import cidatf
from cidatf.checks.scores import calibration_error
from tests.support import QUICK, digits
from tests.textures import textures, write_textures

HOSTILE = "<script>document.title='x'"


class Page(html.parser.HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts.append(text)


@pytest.fixture(scope="module")
def job(photo_base, tmp_path_factory):
    """Classes 4 and 5 are new and wanted; 6 is a stranger."""
    folder = tmp_path_factory.mktemp("job")
    write_textures(folder / "store", *textures(range(7), 12, style=1))
    common = [f"--model={photo_base}", f"--cache_dir={folder / 'cache'}"]
    found = [f"--images={folder / 'store'}", f"--output_dir={folder / 'found'}"]
    assert apps.discover.main([*common, *found]) == 0
    assert apps.discover.main([*common, *found]) == 2
    names = {"4": HOSTILE, "5": "=1+1"}
    for group, paths in json.loads((folder / "found/groups.json").read_text()).items():
        shots = folder / "found/shots" / group
        if name := names.get(Path(paths[0]).parent.name):
            shots.rename(shots.with_name(name))
        else:
            shutil.rmtree(shots)
    images, labels = textures(range(6), 12, style=1)
    write_textures(folder / "checked", images, [names.get(str(n), n) for n in labels])
    data = [f"--target={folder}/store", f"--shots={folder}/found/shots", f"--test={folder}/checked"]
    settings = [f"--output_dir={folder / 'run'}", "--effort=0.3", "--noexport"]
    assert apps.cida.main([*common, *data, *settings]) == 0
    return folder


def test_discovery_finds_each_unknown_class_and_no_known_one(job):
    groups = json.loads((job / "found/groups.json").read_text())
    classes = [{Path(path).parent.name for path in paths} for paths in groups.values()]
    assert sorted(classes, key=min) == [{"4"}, {"5"}, {"6"}]
    page = Page((job / "found/groups.html").read_text())
    assert sum(tag == "img" for tag, _ in page.tags) == 36


@pytest.mark.slow
def test_discovery_with_a_small_network_and_an_unnamed_group(base):
    images, labels = digits("0124", each=40)
    (members,) = cidatf.discover(base, images, "found", groups=1, effort=0.3).values()
    assert np.mean([labels[int(name.split("#")[1])] == "4" for name in members]) > 0.9
    with pytest.raises(cidatf.InputError, match="'group_01' still has the name"):
        cidatf.upgrade(base, shots="found/shots", output_dir="run", **QUICK)


def test_corrected_predictions_are_evaluated_beside_the_parent(job, capsys):
    flags = [f"--model={job}/run", f"--images={job}/checked", "--output=labels.csv", "--top_k=2"]
    assert apps.predict.main(flags) == 0
    rows = list(csv.DictReader(Path("labels.csv").read_text().splitlines()))
    assert list(rows[0])[3:] == ["unknown", "is_unknown", "label_2", "confidence_2"]
    assert all(r["label"] != r["label_2"] and r["confidence"] >= r["confidence_2"] for r in rows)
    predicted = [row["label"].lstrip("'") for row in rows]
    assert predicted == [Path(row["path"]).parent.name for row in rows]
    assert "'=1+1" in {row["label"] for row in rows}
    truth = ["1"] * 3 + predicted[3:]
    for row in rows[:3]:
        row["label"] = "1"
    with Path("labels.csv").open("w", encoding="utf-8-sig") as file:
        csv.writer(file, delimiter=";").writerows([rows[0], *(row.values() for row in rows)])
    assert apps.evaluate.main([flags[0], "--test=labels.csv", "--output=scores.json"]) == 0
    assert "its parent" in capsys.readouterr().out
    scores = json.loads(Path("scores.json").read_text())
    classes = scores["model"]["classes"]
    is_fair = ~np.isin([row["path"] for row in rows], scores["shots_among_images"])
    fair = (np.array(labels)[is_fair] for labels in (truth, predicted))
    expected = precision_recall_fscore_support(*fair, labels=list(classes))
    for kind, values in zip(("precision", "recall"), expected, strict=False):
        np.testing.assert_allclose([each[kind] for each in classes.values()], values)
    assert scores["parent"]["classes"]["=1+1"] == {"images": 11, "precision": None, "recall": 0}


def test_unknown_images_are_flagged_and_few_known_ones(photo_base):
    known, others = (textures(c, 25, seed=5)[0] for c in (range(4), range(4, 6)))
    assert cidatf.predict(photo_base, known).is_unknown.mean() < 0.15
    assert cidatf.predict(photo_base, others).is_unknown.all()


def test_the_calibration_error():
    confidences, right = np.array([0.95, 0.91, 0.55, 0.51]), np.array([True, True, False, True])
    assert calibration_error(confidences, right) == pytest.approx((0.07 + 0.03) / 2)


def test_the_report_is_one_file_in_which_names_stay_text(job):
    page = Page((job / "run/report.html").read_text())
    assert {HOSTILE, "=1+1", "pseudo-labels", "L_c"} <= set(page.texts)
    assert not {tag for tag, _ in page.tags} & {"script", "link"}
    assert all(a["src"].startswith("data:") for _, a in page.tags if "src" in a)
    sections = [attributes["id"] for _, attributes in page.tags if "id" in attributes]
    expected = [
        "verdict",
        "summary",
        "claims",
        "checks",
        "changes",
        "maps",
        "classes",
        "labeled",
        "losses",
    ]
    assert [each for each in sections if each not in ("warnings", "junk")] == expected


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not on PATH")
@pytest.mark.slow
def test_the_report_in_a_browser(job, tmp_path):
    """A frame lets a script of the test look at the rendered page, which allows none itself."""
    script = """<script>onload = () => { const page = frames[0].document;
    document.body.textContent = JSON.stringify({
      title: page.title, widths: [...page.images].map(image => image.naturalWidth),
      verdictTop: page.querySelector("#verdict").getBoundingClientRect().top,
      overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
      names: [...page.querySelectorAll(".name")].map(name => name.innerText)})}</script>"""
    Path("frame.html").write_text(
        f'<iframe width=1100 src="{job}/run/report.html"></iframe>{script}'
    )
    switches = """headless no-sandbox disable-gpu disable-quic no-first-run disable-sync dump-dom
        disable-background-networking disable-component-update allow-file-access-from-files"""
    command = ["chromium", *(f"--{switch}" for switch in switches.split())]
    command += [f"--user-data-dir={tmp_path}/profile", (tmp_path / "frame.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    seen = json.loads("".join(Page(dom).texts))
    assert seen["title"] == "run (cida)" and HOSTILE in seen["names"]
    assert len(seen["widths"]) > 72 and min(seen["widths"]) > 0
    assert seen["verdictTop"] < 100 and seen["overflow"] == 0
