"""A row for each domain, on the terminal and as a page. Imports no TensorFlow."""

from collections.abc import Mapping, Sequence
from typing import Any

from cidatf.reports.templating import render

TITLE = "How is each domain doing?"
_HEADER = "domain", "accuracy", "90% interval", "exam labels", "all labels", "last seen", "drift"
Row = Mapping[str, Any]


def _cells(row: Row) -> list[str]:
    score = ["retired" if row["retired"] else "no labels", "", ""]
    if row["accuracy"] is not None:
        interval = "{:.0%} to {:.0%}".format(*row["interval"])
        score = [f"{row['accuracy']:.0%}", interval, f"{row['scored']:,}"]
    name = row["name"] if row["name"].isprintable() else repr(row["name"])
    return [name, *score, f"{row['labels']:,}", row["last_seen"][:10], row["drift"] or "not run"]


def domain_lines(rows: Sequence[Row]) -> list[str]:
    table = [[*_HEADER, "next"], *([*_cells(row), row["next"] or ""] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return ["  ".join(map(str.ljust, cells, widths)).rstrip() for cells in table]


def domains_page(model: str, rows: Sequence[Row], versions: Mapping[int, Row]) -> str:
    """`versions` has each one's accuracy on the domains that have labels."""
    table = [(_cells(row), row["next"]) for row in rows]
    names = [row["name"] for row in rows if any(row["name"] in v for v in versions.values())]
    shown = {"header": _HEADER, "table": table, "names": names, "versions": versions}
    return render("domains", title=TITLE, model=model, **shown)
