"""Draws compare.csv and its page for the open claims."""

import dataclasses
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from cidatf.checks.answers import AT_RANDOM, Answers
from cidatf.checks.decision import Decision, questions
from cidatf.commands.comparison import Comparison, Shown
from cidatf.commands.sheet_folder import SheetFolder
from cidatf.commands.sheet_labels import save_pixels
from cidatf.data import sheets
from cidatf.data.domain import Domain
from cidatf.model.lineage import short_hash
from cidatf.reports.comparison import comparison_page
from cidatf.storage.atomic import write_text


def draw_sheet(
    comparison: Comparison, answers: Answers, decision: Decision, run: Path
) -> dict[str, Any]:
    """Returns what the run's metrics keep of it. If no label could help, it writes no file."""
    is_at_hand = np.array([mark in comparison.pictures for mark in answers.marks], bool)
    if not (asked := questions(decision, answers.is_askable & is_at_hand)):
        return {}
    drawn = [[answers.marks[row], draw] for row, draw in asked.items()]
    name = short_hash([comparison.lineage.key, comparison.rival.key, drawn])[:8]
    comparison.evidence.sheets[name] = drawn
    output, span = SheetFolder.of_comparison(run), comparison.keeper.space.preprocessing.pixel_range
    output.clear()
    rows = [
        output.row_of(comparison.pictures[mark], span, drawn_from=sheets.Disputed(place, name))
        for place, (mark, _) in enumerate(drawn, start=1)
    ]
    shown = answers, decision, asked, comparison.pictures, comparison.class_names
    write_text(output.page, comparison_page(*shown, comparison.lineage.order, rows))
    save_pixels(comparison.keeper, run, {mark: comparison.pictures[mark] for mark, _ in drawn})
    write_text(output.sheet, sheets.sheet_text(rows))
    return {"pair": name, "asked": len(rows), "against": comparison.rival.key}


def migrate_sheet(
    comparison: Comparison, stored: dict[str, Any], listed: Domain, places: np.ndarray
) -> None:
    """A run of format 3 kept no answers, but counts of them, and a sheet that was drawn at random.

    `listed` are all images of that sheet, and `places` their places on it.
    """
    key, known = comparison.lineage.key, comparison.evidence
    pairs = [short_hash([key, rival])[:8] for rival in (comparison.rival.key, None)]
    if "census" not in stored or stored["pair"] not in pairs or stored["pair"] in known.sheets:
        return
    shown = Shown(listed, comparison.new_domains[-1])
    by_place = dict(zip(places.tolist(), comparison.add(shown, is_sheet=True), strict=True))
    on_sheet = known.answers.before[np.isin(known.answers.marks, [*by_place.values()])]
    agreed = Counter(stored["census"]["agreed"])
    changed = Counter(stored["census"]["before"]) - agreed - Counter(on_sheet)
    before, after = [*changed.elements(), *agreed.elements()], [*agreed.elements()]
    marks = [f"counted {row}" for row in range(len(before))]
    counted = Answers.of(marks=marks, before=before, after=[""] * changed.total() + after)
    counted = dataclasses.replace(counted, domains=np.full(len(before), shown.domain, object))
    known.answers = known.answers.joined(counted.take(np.isin(before, comparison.class_names)))
    deleted = iter(marks[: changed.total()])
    known.sheets[stored["pair"]] = [
        [by_place.get(place) or next(deleted, ""), AT_RANDOM]
        for place in range(1, max(by_place) + 1)
    ]
    if comparison.file.rollbacks:
        comparison.file.spent |= {*by_place.values()}
