"""The page on which a person labels a sheet."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from cidatf.data.domain import Domain
from cidatf.data.names import JUNK
from cidatf.data.sheets import SheetRow, sheet_cells, sheet_id, sheet_text
from cidatf.reports.pages import embedded, render

_SIDE, _EXAMPLE_SIDE, _EXAMPLES, _CHOICES = 512, 112, 3, 4


@dataclasses.dataclass(frozen=True)
class Questions:
    """What a person is asked.

    Attributes:
        picks: The rows of `images` to label.
        scores: (images, classes), by which the classes are offered. The highest is the guess.
        is_sure: For each pick, whether a label against the guess deserves a second look.
        is_junk: For each pick, whether the guess is that it has no class.
        labeled: The rows that have labels already, which make the best examples.
        strata: For an audit: each pick's group, and that group's size.
    """

    images: Domain
    class_names: Sequence[str]
    picks: np.ndarray
    scores: np.ndarray
    is_sure: np.ndarray
    is_junk: np.ndarray
    labeled: np.ndarray
    strata: Sequence[tuple[int, int] | None]

    @property
    def guesses(self) -> list[str]:
        best = zip(self.scores[self.picks].argmax(axis=1), self.is_junk, strict=True)
        return [JUNK if is_junk else self.class_names[label] for label, is_junk in best]


def review_page(questions: Questions, rows: Sequence[SheetRow]) -> str:
    """The first `rows` are those of the picks, and the others are carried over."""
    pictures, picks = questions.images.pictures, questions.picks
    choices = np.argsort(-questions.scores[picks], axis=1, kind="stable")[:, :_CHOICES]
    items = [
        {"image": embedded(pictures[row], _SIDE), "guess": guess, "choices": ranked, "sure": sure}
        for row, guess, ranked, sure in zip(
            picks, questions.guesses, choices.tolist(), questions.is_sure.tolist(), strict=True
        )
    ]
    sheet = {
        "cells": sheet_cells(rows),
        "items": items,
        "classes": list(questions.class_names),
        "examples": [_examples(questions, label) for label in range(len(questions.class_names))],
        "junk": JUNK,
    }
    title = "Audit these images" if rows[0].stratum else "Label these images"
    return render("review", title=title, sheet=sheet, sheet_id=sheet_id(sheet_text(rows)))


def _examples(questions: Questions, label: int) -> list[dict[str, object]]:
    rows = np.setdiff1d(np.flatnonzero(questions.scores.argmax(axis=1) == label), questions.picks)
    is_labeled = np.isin(rows, questions.labeled)
    best = np.lexsort((-questions.scores[rows, label], ~is_labeled))[:_EXAMPLES]
    pictures = questions.images.pictures[rows[best]]
    return [
        {"image": embedded(picture, _EXAMPLE_SIDE), "labeled": bool(known)}
        for picture, known in zip(pictures, is_labeled[best], strict=True)
    ]
