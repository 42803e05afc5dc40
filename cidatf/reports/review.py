"""The page on which a person labels a sheet."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from cidatf.data.domain import Domain
from cidatf.data.lists import SKIPPED
from cidatf.data.names import JUNK
from cidatf.data.sheets import Checked, SheetRow, Stratum, sheet_cells, sheet_id, sheet_text
from cidatf.model.lineage import in_order
from cidatf.reports.pages import embedded
from cidatf.reports.templating import render

SIDE, EXAMPLE_SIDE, EXAMPLES, _CHOICES = 512, 112, 3, 4
# Up to so many classes are all shown, each under a key of its own.
MOST_SHOWN = 12


@dataclasses.dataclass(frozen=True)
class Questions:
    """What a person is asked.

    Attributes:
        picks: The rows of `images` to label.
        scores: (images, classes), by which the classes are offered. The highest is the guess.
        is_sure: For each pick, whether a label against the guess deserves a second look.
        is_junk: For each pick, whether the guess is that it has no class.
        labeled: The rows that have labels already, which make the best examples.
        strata: For an audit: the group that each pick was drawn from.
        notes, heat_maps: For each pick, if there are any.
        order: Of its lineage's classes, which fixes their keys.
    """

    images: Domain
    class_names: Sequence[str]
    picks: np.ndarray
    scores: np.ndarray
    is_sure: np.ndarray
    is_junk: np.ndarray
    labeled: np.ndarray
    strata: Sequence[Stratum | None]
    has_guesses: bool = True
    notes: Sequence[str] = ()
    heat_maps: Sequence[np.ndarray] = ()
    order: Sequence[str | None] = ()

    @property
    def guesses(self) -> list[str]:
        if not self.has_guesses:
            return [""] * len(self.picks)
        best = zip(self.scores[self.picks].argmax(axis=1), self.is_junk, strict=True)
        return [JUNK if is_junk else self.class_names[label] for label, is_junk in best]


def review_page(questions: Questions, rows: Sequence[SheetRow]) -> str:
    """The first `rows` are those of the picks, and the others are carried over."""
    pictures, picks = questions.images.pictures, questions.picks
    choices = np.argsort(-questions.scores[picks], axis=1, kind="stable")[:, :_CHOICES]
    items = [
        {"image": embedded(pictures[row], SIDE), "guess": guess, "choices": ranked, "sure": sure}
        for row, guess, ranked, sure in zip(
            picks, questions.guesses, choices.tolist(), questions.is_sure.tolist(), strict=True
        )
    ]
    for item, note in zip(items, questions.notes, strict=False):
        item["note"] = note
    for item, row, heat in zip(items, picks, questions.heat_maps, strict=False):
        item["heat"] = embedded(pictures[row], SIDE, heat)
    examples = [_examples(questions, label) for label in range(len(questions.class_names))]
    titles = {Stratum: "Audit these images", Checked: "Check these labels"}
    title = titles.get(type(rows[0].drawn_from), "Label these images")
    parts = {"items": items, "examples": examples}
    return sheet_page(title, "labels.csv", rows, questions.class_names, questions.order, **parts)


def sheet_page(
    title: str,
    file: str,
    rows: Sequence[SheetRow],
    classes: Sequence[str],
    order: Sequence[str | None],
    **parts: Any,
) -> str:
    """`file` is the name that Save gives the sheet, and `parts` are what review.js reads."""
    sheet = {"file": file, "cells": sheet_cells(rows), "mostShown": MOST_SHOWN}
    sheet |= {"classes": [*classes], "order": in_order(order, classes)}
    sheet |= {"junk": JUNK, "skipped": SKIPPED, "isBlind": False, "gate": None, **parts}
    return render("review", title=title, sheet=sheet, sheet_id=sheet_id(sheet_text(rows)))


def _examples(questions: Questions, label: int) -> list[dict[str, object]]:
    rows = np.setdiff1d(np.flatnonzero(questions.scores.argmax(axis=1) == label), questions.picks)
    is_labeled = np.isin(rows, questions.labeled)
    best = np.lexsort((-questions.scores[rows, label], ~is_labeled))[:EXAMPLES]
    pictures = questions.images.pictures[rows[best]]
    return [
        {"image": embedded(picture, EXAMPLE_SIDE), "labeled": bool(known)}
        for picture, known in zip(pictures, is_labeled[best], strict=True)
    ]
