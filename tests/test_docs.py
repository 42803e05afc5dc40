"""The docs' links lead somewhere, and their commands use flags that exist."""

import re
import shlex

import pytest

from apps.common import parse
from apps.launcher import app
from tests.support import ROOT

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
            assert parse(app(name).FLAGS, shlex.split(flags))
