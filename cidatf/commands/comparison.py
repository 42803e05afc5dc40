"""Writes compare.html and compare.csv: the cheap way out for a model that is held."""

import dataclasses
from pathlib import Path
from typing import Any

from cidatf.checks.compare import Incumbent
from cidatf.checks.disagreement import Disagreement
from cidatf.commands.sheet_folder import SheetFolder
from cidatf.data.domain import Domain
from cidatf.data.sheets import Disputed, sheet_text
from cidatf.model.lineage import short_hash
from cidatf.model.model import Model
from cidatf.reports.comparison import comparison_page
from cidatf.storage.atomic import write_text


def pair_of(candidate: str, incumbent: str | None) -> str:
    """Of their keys. A sheet speaks only for the two models that it was drawn for."""
    return short_hash([candidate, incumbent])[:8]


def draw_comparison(
    run: Path, pair: str, images: Domain, candidate: Model, incumbent: Incumbent
) -> dict[str, Any]:
    """Returns what the run's metrics keep of it. If the two never differ, it writes no file."""
    output = SheetFolder.of_comparison(run)
    output.clear()
    if (found := Disagreement.of(images, candidate, incumbent)) is None:
        return {}
    span = candidate.space.preprocessing.pixel_range
    rows = [
        output.row_of(image, span, drawn_from=Disputed(place, pair))
        for place, image in enumerate(found.images.pictures[found.picks], start=1)
    ]
    if rows:
        names = list(dict.fromkeys([*candidate.class_names, *incumbent.class_names]))
        write_text(output.page, comparison_page(found, names, rows, incumbent.margin))
        write_text(output.sheet, sheet_text(rows))
    return {"pair": pair, "asked": len(rows), "census": dataclasses.asdict(found.census)}
