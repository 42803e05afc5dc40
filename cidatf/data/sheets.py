"""The CSV file of `review`: a list of images with a column for a person's labels."""

import csv
import dataclasses
import hashlib
import io
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from cidatf.data import lists
from cidatf.data.domain import Domain
from cidatf.data.names import JUNK
from cidatf.data.text import read_lines
from cidatf.errors import InputError

_DRAWN_FROM = "drawn_from"
# In words, so that no spreadsheet takes it for a date or a number.
_STRATUM = re.compile(r"group \d+ of (\d+) images", re.IGNORECASE)


@dataclasses.dataclass(frozen=True)
class SheetRow:
    """`stratum` is for an audit: the group that the image was drawn from, and its size."""

    path: str
    label: str = ""
    guess: str = ""
    stratum: tuple[int, int] | None = None

    def cells(self) -> list[str]:
        cells = [lists.as_cell(text) for text in (self.path, self.label, self.guess)]
        return [*cells, "group {} of {} images".format(*self.stratum)] if self.stratum else cells


def sheet_cells(rows: Sequence[SheetRow]) -> list[list[str]]:
    header = ["path", "label", lists.GUESS, *[_DRAWN_FROM] * bool(rows[0].stratum)]
    return [header, *(row.cells() for row in rows)]


def sheet_text(rows: Sequence[SheetRow]) -> str:
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(sheet_cells(rows))
    return text.getvalue()


def sheet_id(text: str) -> str:
    """The page holds it, and so tells whether the sheet beside it is still as it was written."""
    return hashlib.sha256(text.encode()).hexdigest()


def is_listable(image: Path | np.ndarray) -> bool:
    """Whether a list can name this image so that it is found again."""
    if not isinstance(image, Path):
        return False
    text = image.absolute().as_posix()
    return text.isprintable() and text == text.strip() and "\\" not in text


def without_junk(labeled: Domain) -> tuple[Domain | None, Domain | None]:
    """The images of some class, and those that were marked as being of none."""
    is_junk = labeled.required_labels() == JUNK
    return labeled.take(~is_junk) or None, labeled.take(is_junk).without_labels() or None


def is_sheet(file: Path) -> bool:
    return file.suffix.lower() in lists.SUFFIXES and lists.has_column(read_lines(file), lists.GUESS)


def read_strata(sheet: Path, labeled: Domain) -> tuple[np.ndarray, np.ndarray] | None:
    """For an audit's sheet: the group of each of its labeled images, and each group's size."""
    if not lists.has_column(read_lines(sheet), _DRAWN_FROM):
        return None
    drawn = lists.read_list(sheet, lists.ListOptions(labeled=True, label_column=_DRAWN_FROM))
    group_of = dict(zip(drawn.ids, map(str.lower, drawn.required_labels()), strict=True))
    names = sorted(set(group_of.values()))
    sizes = [int(match[1]) for name in names if (match := _STRATUM.fullmatch(name))]
    if len(sizes) < len(names) or not group_of.keys() >= set(labeled.ids):
        raise InputError(
            f"{labeled.origin}: its column {_DRAWN_FROM!r} was changed, or rows were added; "
            "an audit needs the rows that were drawn"
        )
    groups = np.array([names.index(group_of[image]) for image in labeled.ids])
    if len(np.unique(groups)) < len(names):
        raise InputError(f"{labeled.origin}: too few rows have a label to speak for the folder")
    return groups, np.array(sizes, float)
