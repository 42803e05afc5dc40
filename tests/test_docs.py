"""The docs' links lead somewhere, their flags exist, and their guides run as written."""

import dataclasses
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import cidatf
from apps import reference
from apps.common import parse
from apps.launcher import app
from cidatf import recipes
from tests.support import ROOT, digits, rows_of, true_label, write_folder, write_rows
from tests.textures import backbone, parts

PAGES = [ROOT / "README.md", ROOT / "savedmodels/README.md", *sorted(ROOT.glob("docs/*.md"))]


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_commands(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    text = page.read_text(encoding="utf-8")
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / file if file else page
        assert target.exists() and (not anchor or anchor in anchors(target)), (file, anchor)
    for name, flags in re.findall(r"(?:^|`)cidatf (\w+) (--[^`\n\\]*)", text, re.MULTILINE):
        if "NAME.cfg" not in flags:
            assert parse(app(name).FLAGS, shlex.split(flags, comments=True))


def test_the_reference_has_the_flags_as_they_are_declared():
    page = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
    assert "| `--recall` |" in page and page == reference.updated(page), "run `make docs`"


def follow(guide, after):
    """Runs each command, and yields its exit code. `after` does what a person does in between."""
    text = (ROOT / "docs" / guide).read_text(encoding="utf-8")
    for name, flags in re.findall(r"^cidatf (\w+) (.*)", text, re.MULTILINE):
        yield name, app(name).main(shlex.split(flags))
        after.get(name, list)()


def label(sheet, saved):
    write_rows(saved, [row | {"label": true_label(row)} for row in rows_of(sheet)])


@pytest.mark.slow
def test_the_first_guide(light_exports, monkeypatch):
    """The second site's digits are turned, and an upgrade changes too many answers to pass."""
    real = cidatf.api.CidaConfig
    monkeypatch.setattr("cidatf.api.CidaConfig", lambda **given: real(**given, effort=0.2))
    write_folder("sites/gmt", digits("0127", each=60))
    images, labels = digits("0127", "test")
    turned = [np.asarray(Image.fromarray(each[..., 0]).rotate(80)) for each in images]
    write_folder("sites/emeter", (turned, labels))
    person = {
        "review": lambda: label("runs/sheet/labels.csv", "labels.csv"),
        "cida": lambda: (
            Path("runs/emeter").exists() and label("runs/emeter/compare.csv", "compare.csv")
        ),
    }
    assert [code for _, code in follow("year.md", person)] == [0, 4, 0, 3, 0, 0, 0, 0]
    promoted = np.mean([row["label"] == true_label(row) for row in rows_of("emeter.csv")])
    rolled_back = cidatf.evaluate("savedmodels/base", "sites/emeter", quiet=True)["model"]
    assert promoted > rolled_back["accuracy"]
    assert len(cidatf.inspect("savedmodels/base", quiet=True)["history"]) == 3
    first_site = digits("0127", "test")
    assert cidatf.evaluate("runs/emeter", first_site, quiet=True)["model"]["accuracy"] > 0.9


@pytest.mark.slow
def test_the_guide_from_good_parts_to_decisions(monkeypatch, capsys):
    backbone().save("own.keras")
    networks = dataclasses.replace(recipes.NETWORKS["cida", "tuned"], backbone="own.keras")
    monkeypatch.setitem(recipes.NETWORKS, ("cida", "tuned"), networks)
    kinds = ["ok", "spot", "dent"]
    write_folder("images/good", parts(["ok"], 150)[:2])
    write_folder("images/week", parts(kinds, [120, 12, 12], seed=1)[:2])
    write_folder("images/checked", parts(kinds, [100, 25, 25], seed=2)[:2])
    write_folder("images/more_checked", parts(kinds, [20, 5, 5], seed=4)[:2])
    write_folder("images/today", parts(["stain"], 2, seed=3)[:2], flat=True)
    shutil.move("images/today/0001.png", "images/today/1.png")
    codes = follow("decide.md", {"review": lambda: label(*["runs/sheet/labels.csv"] * 2)})
    assert [code for _, code in codes] == [0, 0, 3, 0, 0, 0, 0, 0]
    assert [row["decision"] for row in rows_of("today.csv")] == ["reject"] * 2
    capsys.readouterr()
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs/decide.md").read_text(), re.DOTALL)[1])
    assert "reject" in capsys.readouterr().out and Path("runs/why/explain.html").is_file()
