"""A sheet: a list of images, with a column for a person's labels."""

import csv
import dataclasses
import hashlib
import io
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cidatf.config.values import Data, PathLike, is_path
from cidatf.data import lists
from cidatf.data.domain import Domain
from cidatf.data.location import locate
from cidatf.data.names import JUNK
from cidatf.data.text import read_lines
from cidatf.errors import InputError

PAGE = "review.html"
# An audit of one model draws evenly, but for rounding.
MOST_UNEVEN = 1.5
_DRAWN_FROM, _CHECKED, _OF_EXAM = "drawn_from", "label check: ", " of a stored exam"
# In words, so that no spreadsheet takes them for dates or numbers. They are found by these words,
# whatever has become of the header.
_STRATUM = re.compile(r"group (\d+) of (\d+) images(?: \((\d+) drawn\))?", re.IGNORECASE)


class Stratum(NamedTuple):
    """For an audit: the group that an image was drawn from, its size, and how many were drawn."""

    group: int
    size: int
    drawn: int
    is_exam: bool = False

    def __str__(self) -> str:
        drawn = f"group {self.group} of {self.size} images ({self.drawn} drawn)"
        return drawn + _OF_EXAM if self.is_exam else drawn


class Disputed(NamedTuple):
    """For a comparison: an image's place in the random order, and the id of its sheet."""

    place: int
    pair: str

    def __str__(self) -> str:
        return f"disagreement {self.place} of the pair {self.pair}"


class Checked(NamedTuple):
    """For a check of labels: why an image is asked about, if it is."""

    doubt: str
    is_of_picks: bool

    def __str__(self) -> str:
        return f"{'check of picks: ' if self.is_of_picks else _CHECKED}{self.doubt}"


@dataclasses.dataclass(frozen=True)
class SheetRow:
    path: str
    label: str
    guess: str
    drawn_from: Stratum | Disputed | Checked | None
    checksum: str
    group: str = ""

    def cells(self) -> list[str]:
        cells = [lists.as_cell(text) for text in (self.path, self.label, self.guess)]
        return [*cells, *([str(self.drawn_from)] if self.drawn_from else []), self.checksum]


def sheet_cells(rows: Sequence[SheetRow]) -> list[list[str]]:
    header = ["path", "label", lists.GUESS, *[_DRAWN_FROM] * bool(rows[0].drawn_from), "checksum"]
    if any(row.group for row in rows):
        return [[*header, "group"], *([*row.cells(), lists.as_cell(row.group)] for row in rows)]
    return [header, *(row.cells() for row in rows)]


def sheet_text(rows: Sequence[SheetRow]) -> str:
    """With a byte order mark, without which Excel takes it for another encoding."""
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(sheet_cells(rows))
    return "\N{BYTE ORDER MARK}" + text.getvalue()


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


def sheet_at(flag: str, data: Data, data_dir: PathLike | None) -> Path | None:
    """The file that a flag names, if it is a sheet that cidatf wrote."""
    file = Path(locate(flag, data, data_dir).name if is_path(data) else "")
    is_list = file.is_file() and file.suffix.lower() in lists.SUFFIXES
    return file if is_list and lists.is_sheet(read_lines(file)) else None


def skipped_in(sheet: Path, listed: Domain, labeled: Domain) -> Domain:
    """Of all its rows, those that a person passed over. Blanks at the end were never reached."""
    lines = read_lines(sheet)
    assert listed.lines is not None and labeled.lines is not None
    marked = [
        n
        for n, guess in lists.guesses(lines).items()
        if guess in (lists.SKIPPED, lists.SKIPPED_EARLIER)
    ]
    last = np.intersect1d(labeled.lines, lists.asked_lines(lines)).max(initial=0)
    is_passed = np.isin(listed.lines, marked) | (listed.lines < last)
    return listed.take(is_passed & ~np.isin(listed.lines, labeled.lines))


def oldest_first(sheet: Path, labeled: Domain) -> Domain:
    """A sheet lists its newest round first."""
    assert labeled.lines is not None
    is_newest = np.isin(labeled.lines, lists.asked_lines(read_lines(sheet)))
    return labeled.take(np.argsort(is_newest, kind="stable"))


def is_check(sheet: Path) -> bool:
    """Whether it holds a whole labeled set, and no picks from one."""
    return any(_CHECKED in line.casefold() for line in read_lines(sheet))


def picks_of(labeled: Domain, data_dir: PathLike | None) -> Path | None:
    """The sheet that these labels came from, unless that holds a whole set."""
    sheet = sheet_at("labels", labeled.place or None, data_dir)
    return sheet if sheet and not is_check(sheet) else None


def is_audit(sheet: Path) -> bool:
    return any(map(_STRATUM.search, read_lines(sheet)))


def is_even_audit(sheet: Path) -> bool:
    """Whether the images of one domain had about the same chance of being drawn."""
    lines = (line for line in read_lines(sheet) if _OF_EXAM not in line.casefold())
    chances = [int(m[3] or 1) / max(int(m[2]), 1) for m in map(_STRATUM.search, lines) if m]
    return max(chances, default=0) <= MOST_UNEVEN * min(chances, default=0)


def _draws(
    sheet: Path, labeled: Domain, pattern: re.Pattern[str]
) -> tuple[list[re.Match[str]], list[re.Match[str]]]:
    """How each labeled image was drawn, and each row. Both are empty if no row says."""
    lines = read_lines(sheet)
    if not (of_rows := [match for line in lines if (match := pattern.search(line))]):
        return [], []
    numbers = () if labeled.lines is None else labeled.lines
    found = [match for number in numbers if (match := pattern.search(lines[number - 1]))]
    if len(found) < len(labeled):
        raise InputError(
            f"{labeled.origin}: its column {_DRAWN_FROM!r} was changed, or rows were added; "
            "it must have the rows that were drawn"
        )
    return found, of_rows


def read_strata(sheet: Path, labeled: Domain) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """For an audit: each labeled image's group, and each group's size and unlabeled draws."""
    found, of_rows = _draws(sheet, labeled, _STRATUM)
    if not found:
        return None
    rows = Counter(int(match[1]) for match in of_rows)
    last = {int(match[1]): match for match in of_rows}
    numbers = sorted(rows)
    groups = np.array([numbers.index(int(match[1])) for match in found])
    if len(np.unique(groups)) < len(numbers):
        raise InputError(f"{labeled.origin}: too few rows have a label to speak for the folder")
    # A row that was deleted is as good as blank.
    drawn = np.array([max(rows[number], int(last[number][3] or 0)) for number in numbers])
    sizes = np.array([last[number][2] for number in numbers], float)
    return groups, sizes, np.maximum(drawn - np.bincount(groups), 0)


def read_disputes(sheet: Path, labeled: Domain) -> tuple[set[str], np.ndarray] | None:
    """For a comparison: the ids of the sheets that these rows are from, and each row's place."""
    found, _ = _draws(sheet, labeled, lists.DISPUTED)
    places = np.array([int(match[1]) for match in found])
    return ({match[2].lower() for match in found}, places) if found else None
