"""Lists of images: `path label` lines, or CSV as spreadsheets and labelling tools save it."""

import csv
import dataclasses
import functools
import itertools
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import numpy as np

from cidatf import limits
from cidatf.config.values import IMAGE_SUFFIXES
from cidatf.data import columns
from cidatf.data.columns import Row, Table
from cidatf.data.domain import Domain, objects
from cidatf.data.finding import Finder, as_path
from cidatf.data.names import JUNK, class_name
from cidatf.data.photos import digest
from cidatf.data.text import read_lines
from cidatf.errors import InputError, some, warn

SUFFIXES = (".txt", ".csv", ".tsv", ".lst", ".list")
# The column that marks a sheet of `review`.
GUESS = "guess"
# What that column says in place of a guess.
EARLIER, SKIPPED, SKIPPED_EARLIER = "(earlier round)", "(skipped)", "(skipped earlier)"
DISPUTED = re.compile(r"disagreement (\d+) of the pair ([0-9a-f]{8})", re.IGNORECASE)
SEPARATORS = ",;\t|"
_IMAGE = rf"\.(?:{'|'.join(IMAGE_SUFFIXES)})"
_ENTRY = re.compile(rf"""{_IMAGE}"? *(?:([{SEPARATORS}])|$|(?<= ))""", re.IGNORECASE)
_IMAGE_CELL = re.compile(rf"{_IMAGE}$", re.IGNORECASE)
_ANY_FILE = re.compile(r'"?[^\s,;|]*\.[a-z]\w{1,4}"?[\s,;|]+[^\s,;|]', re.IGNORECASE)
_SPACED_ENTRY = re.compile(
    rf'"?(.*?{_IMAGE}|\S*\.[a-z]\w{{1,4}})"?(?:\s+"?(.*?)"?)?', re.IGNORECASE
)
_CHECKSUM = re.compile(r"\bsha256:[0-9a-f]{12}\b", re.IGNORECASE)
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_LONGEST_PREAMBLE = 1000
UNSAVED = (
    "A page saves its labels among your downloads, as in ~/Downloads, and numbers a second file of "
    "one name: give the newest"
)

Entry = tuple[int, str, str]


def as_cell(text: str) -> str:
    """Marks text that a spreadsheet would run as a formula. `read_list` removes the mark."""
    return f"'{text}" if _FORMULA.match(text) else text


def from_cell(cell: str) -> str:
    cell = cell.strip()
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


@dataclasses.dataclass(frozen=True)
class ListOptions:
    """How to read a list.

    Attributes:
        root, names: The images' folder and a file of class names, relative to the list's folder.
        skips_blanks: Whether a row with no label is left out, and not refused.
        known: The classes of the model that the images are for.
        image_folders: The command's own, where the list's images are looked for too.
        skips_missing: Whether a row whose image is gone is left out, and not refused.
    """

    labeled: bool
    root: str | None = None
    names: str | None = None
    label_column: str | None = None
    skips_blanks: bool = False
    known: Collection[str] = ()
    image_folders: Sequence[Path] = ()
    warns_of_blanks: bool = True
    skips_missing: bool = False


def read_list(
    path: Path, options: ListOptions, split: str | None = None, usual_split: str = "train"
) -> Domain:
    """Of a list with a column of splits, it reads `split`, or else the only or the usual one."""
    lines = read_lines(path)
    if is_ours := is_sheet(lines):
        # A comparison is meant to be labeled only until that is enough.
        is_comparison = any(map(DISPUTED.search, lines))
        options = dataclasses.replace(options, skips_blanks=True, warns_of_blanks=not is_comparison)
    try:
        entries, has_header = _entries(lines, options)
        if (wanted := _lines_of_split(lines, split, usual_split)) is not None:
            entries = (entry for entry in entries if entry[0] in wanted)
        paths, relative, labels, numbers = _found(path, lines, entries, options)
        if is_ours and options.labeled and _is_unsaved(lines, numbers):
            raise InputError(f"no row of its newest round has a label. {UNSAVED}")
    except InputError as error:
        raise InputError(f"{str(path)!r}, {error}") from error
    if options.labeled and options.names:
        labels = _named_by_file(labels, path.parent / options.names)
    elif options.labeled and not has_header:
        labels = _named_by_folders(labels, relative)
    if is_ours:
        _require_same_images(path, paths, [lines[number - 1] for number in numbers], options)
        marks = {JUNK, JUNK.strip("()")} - {name.casefold() for name in options.known}
        labels = [JUNK if label.casefold() in marks else label for label in labels]
    ids = objects([str(image) for image in paths])
    domain = Domain(str(path), objects(paths), ids, objects(labels) if options.labeled else None)
    return dataclasses.replace(
        domain, groups=_groups(lines, numbers, options), lines=np.array(numbers)
    )


def _lines_of_split(lines: list[str], split: str | None, usual: str) -> set[int] | None:
    table, rows = headed_table(lines, f"{SEPARATORS} ")
    column = columns.split_column(table.header or ()) if table else None
    by_line = {} if column is None else {line: cells[column].casefold() for line, cells in rows}
    names = sorted({*by_line.values()} - {""})
    if not split and len(names) < 2:
        return None
    wanted = (split or usual).casefold()
    if wanted not in names:
        known = f"name one of {some(names)}, as in LIST@{names[0]}" if names else "it has no splits"
        raise InputError(f"no row is of the split {wanted!r}: {known}")
    found = {line for line, name in by_line.items() if name == wanted}
    if not split:
        warn(f"taking the {len(found):,} rows of the split {wanted!r}, of {some(names)}")
    return found


def _is_unsaved(lines: list[str], labeled: list[int]) -> bool:
    """Whether no row of a sheet's newest round was labeled or skipped."""
    asked = asked_lines(lines)
    return bool(asked) and not {*asked} & {*labeled} and SKIPPED not in guesses(lines).values()


def _groups(lines: list[str], numbers: list[int], options: ListOptions) -> np.ndarray | None:
    """Of the images on the lines of these numbers."""
    table, rows = headed_table(lines, f"{SEPARATORS} ")
    if not table or (column := table.group_column(options.label_column, options.labeled)) is None:
        return None
    by_line = {line: class_name(cells[column]).casefold() for line, cells in rows}
    return objects([by_line.get(number, "") for number in numbers])


def checksum(image: Path) -> str:
    return f"sha256:{digest(image).hex()[:12]}"


def _require_same_images(
    sheet: Path, paths: list[Path], lines: list[str], options: ListOptions
) -> None:
    """A camera that numbers its files anew would hand the labels to other images."""
    stated = zip(paths, map(_CHECKSUM.search, lines), strict=True)
    if options.labeled and (changed := [p for p, c in stated if c and c[0].lower() != checksum(p)]):
        raise InputError(
            f"{str(sheet)!r}: {len(changed):,} of its images have been replaced since it was "
            f"written, so their labels are of other pictures: {some(changed, 3)}. "
            "Put the files back, or delete those rows"
        )


def headed_table(
    lines: list[str], separators: str = SEPARATORS
) -> tuple[Table | None, Iterator[Row]]:
    """The table whose header names a column of images, with its rows."""
    for start, line in enumerate(lines[:_LONGEST_PREAMBLE]):
        _require_short(line, start + 1)
        for separator in separators:
            header = cells_of(line, separator)
            if len(header) > 1 and (image := columns.path_column(header)) is not None:
                table = Table(header, image, len(header))
                return table, _rows(lines, start + 1, separator, table)
    return None, iter(())


def entries_of(lines: list[str], label_column: str | None) -> Iterator[Entry]:
    """(line, image, label) for each row, whether or not the images exist."""
    return _entries(lines, ListOptions(labeled=True, label_column=label_column))[0]


def is_sheet(lines: list[str]) -> bool:
    """Whether cidatf wrote it: by its checksums, or by a header above the first image."""
    top = [line[: limits.LONGEST_LINE] for line in lines[:_LONGEST_PREAMBLE]]
    above = itertools.takewhile(lambda line: not _ENTRY.search(line), top)
    has_guess = any(GUESS in cells_of(line.casefold(), s) for line in above for s in SEPARATORS)
    return has_guess or any(map(_CHECKSUM.search, top))


def _found(
    path: Path, lines: list[str], entries: Iterator[Entry], options: ListOptions
) -> tuple[list[Path], list[Path], list[str], list[int]]:
    """Each image's path, that path as listed, its label and its line. Stops at the first fault."""
    bases = [path.parent, path.with_name(path.stem.removesuffix("_labels")), Path()]
    root = [path.parent / options.root] if options.root else []
    searched = root or [*options.image_folders, path.parent]
    finder = Finder(root or bases, searched)
    paths, relative, labels, numbers, blanks = [], [], [], [], 0
    listed_as: dict[Path, str] = {}
    for line, entry, label in entries:
        is_comment = entry.startswith("#")
        if options.labeled and options.skips_blanks and not label and not is_comment:
            blanks += 1
            continue
        stated = _CHECKSUM.search(lines[line - 1])
        try:
            image = finder.find(entry, functools.partial(_has, stated[0]) if stated else None)
        except InputError as error:
            raise InputError(f"line {line}: {error}") from error
        if image is None and (is_comment or options.skips_missing):
            continue
        if image is None:
            raise InputError(
                f"line {line}: {entry[:300]!r} does not exist, and no image under "
                f"{some(searched)} ends so. Name the images' folder as LIST@root=FOLDER"
            )
        other = listed_as.setdefault(image, entry)
        if other != entry and as_path(other) != as_path(entry) and not stated:
            raise InputError(f"line {line}: {entry!r} and {other!r} both lead to {str(image)!r}")
        if options.labeled and not label:
            raise InputError(f"line {line}: {str(image)!r} has no label")
        paths.append(image)
        relative.append(as_path(entry))
        labels.append(class_name(label))
        numbers.append(line)
    if not paths:
        expected = "expected 'path label' or 'path,label', or ids under a header 'id,label'"
        raise InputError(
            f"no row has a label. {UNSAVED}" if blanks else f"no line names an image: {expected}"
        )
    pairs = zip(relative, paths, strict=True)
    moved = ((a, b) for a, b in pairs if a.parent.name not in ("", "..", b.absolute().parent.name))
    if not is_sheet(lines) and (pair := next(itertools.chain(moved, finder.guesses), None)):
        warn(f"{str(path)!r}: taking {str(pair[0])!r} for {str(pair[1])!r}, by its name alone")
    if blanks and options.warns_of_blanks:
        warn(f"{str(path)!r}: {blanks:,} rows have no label, and are left out")
    return paths, relative, labels, numbers


def _has(stated: str, image: Path) -> bool:
    return stated.lower() == checksum(image)


def guesses(lines: list[str]) -> dict[int, str]:
    """Of a sheet, by the numbers of their lines."""
    table, rows = headed_table(lines)
    header = [cell.casefold() for cell in table.header or ()] if table else []
    return {line: cells[header.index(GUESS)].casefold() for line, cells in rows if GUESS in header}


def asked_lines(lines: list[str]) -> list[int]:
    """Those of a sheet's newest round. Rows that are carried over may just lack a guess."""
    found = guesses(lines)
    guessed = set(found.values()) - {"", SKIPPED}
    carried = {""} if guessed and EARLIER not in guessed else {EARLIER, SKIPPED_EARLIER}
    return [line for line, guess in found.items() if guess not in carried]


def _entries(lines: list[str], options: ListOptions) -> tuple[Iterator[Entry], bool]:
    """Returns (line, image, label) for each row, and whether a header names the labels."""
    filled = ((n, line) for n, line in enumerate(lines) if line.strip(f' "{SEPARATORS}'))
    above: list[int] = []
    for start, line in itertools.islice(filled, _LONGEST_PREAMBLE):
        _require_short(line, start + 1)
        if line.lstrip().startswith("#"):
            continue
        for separator in f"{SEPARATORS} ":
            header = cells_of(line, separator)
            image = columns.path_column(header)
            # Two words divided by a space head a plain list, whose paths may hold spaces too.
            is_table = len(header) > 2 or separator != " "
            if (
                image is not None
                and is_table
                and columns.names_labels(header, options.label_column)
            ):
                table = Table(header, image, len(header))
                return _table_entries(lines, start + 1, separator, table, options), True
        if match := _ENTRY.search(line):
            return _below_titles(lines, above, start, match[1], options), False
        above.append(start)
    # No line names a file, so a column of ids may hold names without their suffixes.
    for start, separator in itertools.product(above, SEPARATORS):
        header = cells_of(lines[start], separator)
        if len(header) > 1 and (image := columns.id_column(header)) is not None:
            table = Table(header, image, len(header))
            return _table_entries(lines, start + 1, separator, table, options), True
    return iter(()), False


def _below_titles(
    lines: list[str], above: list[int], first: int, separator: str | None, options: ListOptions
) -> Iterator[Entry]:
    """Of a list whose first image is at `first`, and whose label column no header names."""
    # A file of a kind that is not read must be named as such, and not pass for a title.
    while above and _ANY_FILE.match(lines[above[-1]]):
        above.pop()
    start = above[-1] + 1 if above else 0
    # The image may be in the last column, with no separator after it.
    separator = separator or next(
        (s for s in SEPARATORS if above and s in lines[above[-1]] and _ends_row(lines[first], s)),
        None,
    )
    if separator is None:
        return _spaced_entries(lines, start)
    cells = cells_of(lines[first], separator)
    image = next((n for n, cell in enumerate(cells) if _IMAGE_CELL.search(cell)), 0)
    header = cells_of(lines[above[-1]], separator) if above else []
    is_header = sum(map(bool, header)) > 1 and len(header) >= len(cells)
    table = Table(header if is_header else None, image, len(header if is_header else cells))
    return _table_entries(lines, start, separator, table, options)


def _ends_row(line: str, separator: str) -> bool:
    *others, last = cells_of(line, separator)
    return bool(others and _IMAGE_CELL.search(last))


def cells_of(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=separator != " "))
    return [from_cell(cell) for cell in cells if cell or separator != " "]


def _require_short(line: str, number: int) -> None:
    limits.require_within(f"line {number}", len(line), limits.LONGEST_LINE, "characters")


def _table_entries(
    lines: list[str], start: int, separator: str, table: Table, options: ListOptions
) -> Iterator[Entry]:
    rows = _rows(lines, start, separator, table)
    if options.labeled:
        return table.labels(rows, options.label_column)
    return ((line, cells[table.image], "") for line, cells in rows)


def _rows(lines: list[str], start: int, separator: str, table: Table) -> Iterator[Row]:
    remaining = (f"{line}\n" for line in itertools.islice(lines, start, None))
    reader, line = csv.reader(remaining, delimiter=separator, skipinitialspace=True), start + 1
    try:
        for row in reader:
            # A note may span lines, but not take in the rows below or run to the end.
            inside = [part for cell in row for part in cell.split("\n")[1:]]
            ends_open = start + reader.line_num == len(lines) and row and row[-1].endswith("\n")
            if ends_open or any((m := _ENTRY.search(part)) and m[1] for part in inside):
                raise InputError(f"line {line}: a quotation mark is never closed")
            cells = [from_cell(cell) for cell in row] + [""] * (table.width + 1 - len(row))
            is_comment = cells[0].startswith("#") and not _IMAGE_CELL.search(cells[table.image])
            if any(cells) and not is_comment:
                yield line, cells
            line = start + reader.line_num + 1
    except csv.Error as error:
        cause = f"a cell is too long, or its quotation mark is never closed ({error})"
        raise InputError(f"line {line}: {cause}") from error


def _spaced_entries(lines: list[str], start: int) -> Iterator[Entry]:
    for number, line in enumerate(map(str.strip, itertools.islice(lines, start, None)), start + 1):
        _require_short(line, number)
        if match := _SPACED_ENTRY.fullmatch(line):
            yield number, match[1], match[2] or ""
        elif line.strip(f' "{SEPARATORS}') and not line.startswith("#"):
            raise InputError(f"line {number}: expected 'path label', got {line[:200]!r}")


def _named_by_file(labels: list[str], names_file: Path) -> list[str]:
    lines = [class_name(line) for line in read_lines(names_file) if line.strip()]
    names = {str(number): name for number, name in enumerate(lines)}
    for label in labels:
        if label not in names:
            raise InputError(
                f"{str(names_file)!r} has {len(names)} names, counted from 0: none for {label!r}"
            )
    return [names[label] for label in labels]


def _named_by_folders(labels: list[str], paths: list[Path]) -> list[str]:
    """Replaces numbers by folder names, where each folder holds one number and no other does."""
    folders = [class_name(path.parent.name) for path in paths]
    pairs = set(zip(labels, folders, strict=True))
    one_to_one = 1 < len(pairs) == len(set(labels)) == len(set(folders))
    return folders if one_to_one and all(n.isdecimal() and f for n, f in pairs) else labels
