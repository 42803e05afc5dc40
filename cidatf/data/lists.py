"""Lists of images: `path label` lines, or CSV as spreadsheets save it."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path

from cidatf.data.domain import Domain, objects
from cidatf.data.files import SUFFIXES, class_name
from cidatf.errors import InputError

_PATH_COLUMNS = ("path", "file", "filename", "filepath", "imagepath", "image")
_LABEL_COLUMNS = ("label", "class", "classname", "category")
_SEPARATORS = ",;\t|"
_IMAGE = rf"\.(?:{'|'.join(SUFFIXES)})"
_FIRST_ENTRY = re.compile(rf"""{_IMAGE}"? *(?:([{_SEPARATORS}])|$|(?<= ))""", re.IGNORECASE)
_SPACED_ENTRY = re.compile(rf'"?(.*?{_IMAGE})"?(?:\s+"?(.*?)"?)?', re.IGNORECASE)
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


def as_cell(text: str) -> str:
    """Marks text that a spreadsheet would run as a formula. `read_list` removes the mark."""
    return f"'{text}" if _FORMULA.match(text) else text


def _from_cell(cell: str) -> str:
    cell = cell.strip()
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def read_lines(path: Path) -> list[str]:
    try:
        return path.read_text(encoding="utf-8-sig").split("\n")
    except UnicodeDecodeError as error:
        raise InputError(f"{str(path)!r} is not UTF-8 text: save it as UTF-8") from error


def read_list(path: Path, labeled: bool, root: str | None, names: str | None) -> Domain:
    """Reads a list. `root` and `names` are relative to the list's folder."""
    entries, is_table = _entries(path)
    if not entries:
        raise InputError(f"{str(path)!r} names no image: expected 'path label' or 'path,label'")
    relative = [Path(entry.replace("\\", "/")) for _, entry, _ in entries]
    folder = path.parent / root if root else _image_folder(path, relative[0])
    paths = [folder / entry for entry in relative]
    for (line, _, label), image in zip(entries, paths, strict=True):
        if not image.is_file():
            raise InputError(f"{str(path)!r}, line {line}: {str(image)!r} does not exist")
        if labeled and not label:
            raise InputError(f"{str(path)!r}, line {line}: {str(image)!r} has no label")
    labels = [class_name(label) for _, _, label in entries]
    if labeled and names:
        labels = _named_by_file(labels, path.parent / names)
    elif labeled and not is_table:
        labels = _named_by_folders(labels, relative)
    ids = objects([str(image) for image in paths])
    return Domain(str(path), objects(paths), ids, objects(labels) if labeled else None)


def _entries(path: Path) -> tuple[list[tuple[int, str, str]], bool]:
    """Returns (line, image, label) from the header or first image on, and if there's a header."""
    lines = read_lines(path)
    for start, line in enumerate(lines):
        if line.lstrip().startswith("#"):
            continue
        for separator in _SEPARATORS:
            header = [re.sub(r'[\s_"]', "", cell).lower() for cell in line.split(separator)]
            image = [header.index(name) for name in _PATH_COLUMNS if name in header]
            label = [header.index(name) for name in _LABEL_COLUMNS if name in header]
            if image and label:
                return list(_rows(lines, start + 1, separator, image[0], label[0])), True
            if image and "confidence" in header:
                return list(_rows(lines, start + 1, separator, image[0], len(header))), True
        if match := _FIRST_ENTRY.search(line):
            if match[1]:
                return list(_rows(lines, start, match[1], 0, 1)), False
            return list(_spaced_rows(path, lines, start)), False
    return [], False


def _rows(
    lines: list[str], start: int, separator: str, image: int, label: int
) -> Iterator[tuple[int, str, str]]:
    rows = csv.reader(
        (f"{line}\n" for line in lines[start:]), delimiter=separator, skipinitialspace=True
    )
    for row in rows:
        cells = [_from_cell(cell) for cell in row] + [""] * (1 + max(image, label))
        if any(cells):
            yield start + rows.line_num, cells[image], cells[label]


def _spaced_rows(path: Path, lines: list[str], start: int) -> Iterator[tuple[int, str, str]]:
    for number, line in enumerate(map(str.strip, lines[start:]), start + 1):
        if match := _SPACED_ENTRY.fullmatch(line):
            yield number, match[1], match[2] or ""
        elif line and not line.startswith("#"):
            raise InputError(f"{str(path)!r}, line {number}: expected 'path label', got {line!r}")


def _image_folder(path: Path, first: Path) -> Path:
    beside = path.with_name(path.stem.removesuffix("_labels"))
    folders = (path.parent, beside, Path())
    return next((folder for folder in folders if (folder / first).is_file()), path.parent)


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
