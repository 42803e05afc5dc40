"""What another model says: its class names, and its labels or probabilities for some images."""

import csv
import dataclasses
import itertools
import json
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import softmax

from cidatf import limits
from cidatf.config.values import PathLike, is_path
from cidatf.data import columns, lists
from cidatf.data.domain import Domain, objects
from cidatf.data.finding import Ends, as_path
from cidatf.data.names import JUNK, check_spellings, class_name, respelled
from cidatf.data.text import read_lines
from cidatf.errors import InputError, some, warn

_NAME_FILES = (*lists.SUFFIXES, ".json", ".names")
_TITLES, _ROUNDING = 5, 0.05
_PREFIX = re.compile(r"(p|probs?|probability|score|logit)[_ :.-]", re.IGNORECASE)
_NUMBERED = re.compile(r'"?(\d+)"?(?:\s*[,;:|]\s*|\s+)(.+)')


def read_class_names(given: Sequence[Any], data_dir: PathLike | None) -> tuple[str, ...]:
    """The names in the order of the outputs. One item that names a file stands for its content."""
    file = Path(data_dir or "", str(given[0])).expanduser() if len(given) == 1 else None
    try:
        if file and (file.is_file() or file.suffix.lower() in _NAME_FILES):
            given = _listed_names(_lines(file)) or [""]
        names = tuple(class_name(str(name)) for name in given)
        limits.require_within("it", len(names), limits.MOST_CLASSES, "classes")
        if not all(names) or JUNK in names:
            raise InputError(f"it has no names, a blank one, or {JUNK!r}")
        if twice := sorted({name for name in names if names.count(name) > 1}):
            raise InputError(f"{some(twice)} is there twice; each output needs its own name")
        check_spellings(names)
    except (ValueError, OSError, csv.Error) as error:
        raise InputError(f"--class_names: {error}") from error
    return names


def _lines(path: Path) -> list[str]:
    return ["" if line.startswith("```") else line for line in read_lines(path)]


def _listed_names(lines: list[str]) -> list[str]:
    """JSON, a table, one row of names, or a name on each line, after its number or not."""
    if (text := "\n".join(lines).strip()).startswith(("[", "{")):
        return _in_order(json.loads(text))
    lines = [line for line in lines if line.strip(f' "{lists.SEPARATORS}') and line[0] != "#"]
    for start, separator in itertools.product(range(len(lines[:_TITLES])), lists.SEPARATORS):
        name, number = columns.name_and_number(header := lists.cells_of(lines[start], separator))
        if name is not None and (len(header) > 1 or start == 0):
            rows = [
                lists.cells_of(line, separator) + [""] * len(header) for line in lines[start + 1 :]
            ]
            if number is not None:
                rows.sort(key=lambda cells: _number(cells[number]))
            return [cells[name] for cells in rows]
    lines = [line.strip(f" {lists.SEPARATORS}") for line in lines]
    if len(lines) == 1:
        return lists.cells_of(lines[0], max(lists.SEPARATORS, key=lines[0].count))
    numbered = [match for line in lines if (match := _NUMBERED.fullmatch(line))]
    numbers = sorted(int(match[1]) for match in numbered)
    if numbers in ([*range(len(lines))], [*range(1, len(lines) + 1)]):
        lines = [match[2] for match in sorted(numbered, key=lambda match: int(match[1]))]
    return [lists.from_cell(line.strip('"')) for line in lines]


def _in_order(stored: Any) -> list[str]:
    """Of a list, of Keras's `class_indices`, or of names by their numbers."""
    if isinstance(stored, dict):
        is_by_name = all(isinstance(value, int) for value in stored.values())
        pairs = [(v, k) if is_by_name else (int(k), v) for k, v in stored.items()]
        stored = [name for _, name in sorted(pairs, key=lambda pair: pair[0])]
    return [str(name[-1] if isinstance(name, list) and name else name) for name in stored]


def with_answers(
    images: Domain,
    given: Any,
    names: Sequence[str],
    renames: Mapping[str, str],
    label_column: str | None,
    data_dir: PathLike | None,
) -> tuple[Domain, dict[str, np.ndarray], tuple[str, ...]]:
    """The images that have an answer, labeled by it; each one's probabilities; and the classes.

    `given` is a table's path, or labels or probabilities in the order of the images.
    """
    if is_path(given):
        path = Path(data_dir or "", given).expanduser()
        entries, answers, header = _table(_lines(path), label_column)
        rows = _matched(entries, images, path.parent)
    else:
        answers, header, rows = np.asarray(given), [], np.arange(len(images))
        if answers.ndim not in (1, 2) or len(answers) != len(images):
            raise InputError(f"expected {len(images):,} rows, one for each image")
    if answers.ndim == 2:
        names = _column_names(header, names, answers.shape[1], renames)
        answers = _probabilities(answers.astype(float), header, names)
    else:
        answers, names = _one_hot([class_name(str(a)) for a in answers], names, renames)
    if lacking := len(images) - len(np.unique(rows)):
        warn(f"{lacking:,} of {images.origin} have no prediction, and are left out")
    answered = images.take(rows)
    labels = objects([names[position] for position in answers.argmax(axis=1)])
    labeled = dataclasses.replace(answered, labels=labels)
    return labeled, dict(zip(answered.ids, answers, strict=True)), tuple(names)


def _table(lines: list[str], label_column: str | None) -> tuple[list[str], np.ndarray, list[str]]:
    """Its images, their labels or (N, columns) numbers, and the names of those columns."""
    table, listed = lists.headed_table(lines)
    rows = list(listed)
    if table and table.header and rows and not label_column:
        cells = np.array([[*map(_number, row[: table.width])] for _, row in rows])
        if scores := _score_columns(table, cells):
            numbers, header = cells[:, scores], [table.header[column] for column in scores]
            for row, column in np.argwhere(np.isnan(numbers))[:1]:
                raise InputError(f"line {rows[row][0]}: {header[column]!r} is no number")
            return [row[table.image] for _, row in rows], numbers, header
    found = list(lists.entries_of(lines, label_column))
    if blank := next((line for line, _, label in found if not label), None):
        raise InputError(f"line {blank} has no label")
    if not found:
        raise InputError("expected rows of 'path,label', or 'path' and a column for each class")
    return [entry for _, entry, _ in found], objects([label for *_, label in found]), []


def _score_columns(table: columns.Table, numbers: np.ndarray) -> list[int]:
    """None where the table holds labels. A class may be named as a column of notes is."""
    numeric = np.flatnonzero(np.isfinite(numbers).any(axis=0)).tolist()
    likely = [column for column in table.score_columns() if column in numeric]
    has_labels = columns.names_labels(table.header or ())
    for chosen in (likely, [] if has_labels else numeric):
        if len(chosen) > 1 and np.allclose(numbers[:, chosen].sum(axis=1), 1, atol=_ROUNDING):
            return chosen
    # A lone column of whole numbers holds labels.
    are_scores = len(likely) > 1 or (numbers[:, likely] % 1).any()
    return likely if are_scores and not has_labels else []


def _number(cell: str) -> float:
    try:
        return float(cell.replace(",", ".").removesuffix("%")) / (100 if "%" in cell else 1)
    except ValueError:
        return np.nan


def _matched(entries: list[str], images: Domain, folder: Path) -> np.ndarray:
    """The row of each entry's image."""
    by_path = {Path(name).absolute(): row for row, name in enumerate(images.ids)}
    known, rows = Ends(by_path), []
    for entry in entries:
        place = Path(os.path.normpath((folder / as_path(entry)).absolute()))
        if not (found := place if place in by_path else known.best(entry)):
            raise InputError(f"{entry[:300]!r} is none of {images.origin}")
        rows.append(by_path[found])
    if len(set(rows)) < len(rows):
        raise InputError(f"{images.ids[np.bincount(rows).argmax()]!r} has several rows")
    return np.array(rows)


def _unprefixed(header: Sequence[str]) -> list[str]:
    has_prefix = all(map(_PREFIX.match, header))
    return [class_name(_PREFIX.sub("", name, count=1) if has_prefix else name) for name in header]


def _column_names(
    header: Sequence[str], names: Sequence[str], width: int, renames: Mapping[str, str]
) -> Sequence[str]:
    """The header's, unless --class_names has others for its columns."""
    own = respelled(_unprefixed(header), renames, names)
    if width == 1 and len(names) != 2:
        raise InputError("its one column is the second class's: name both in --class_names")
    if names and len(names) != max(width, 2):
        raise InputError(f"it has {width} columns of scores, and --class_names has {len(names)}")
    if width > 1 and sorted(own) == sorted(names or own) and own:
        return read_class_names(own, None)
    return names or [str(column) for column in range(width)]


def _probabilities(scores: np.ndarray, header: Sequence[str], names: Sequence[str]) -> np.ndarray:
    """Logits are known by their negative values."""
    if not np.isfinite(scores).all():
        raise InputError("a score is not a finite number")
    if scores.shape[1] == 1:
        is_logit = scores.min() < 0 or scores.max() > 1
        scores = np.hstack([0 * scores if is_logit else 1 - scores, scores])
        scores = softmax(scores, axis=1) if is_logit else scores
        scores = scores[:, ::-1] if _unprefixed(header) == [names[0]] else scores
    if scores.min() < 0:
        return softmax(scores, axis=1)
    if not scores.any(axis=1).all():
        raise InputError("a row gives every class 0")
    if (totals := scores.sum(axis=1, keepdims=True)).min() < 1 - _ROUNDING:
        warn(f"--predictions: a row adds up to {totals.min():.2f}; is a class's column missing?")
    return scores / totals


def _one_hot(
    labels: list[str], names: Sequence[str], renames: Mapping[str, str]
) -> tuple[np.ndarray, Sequence[str]]:
    """Labels that are numbers, and not among the names, count the names from 0."""
    labels = respelled(labels, renames, names)
    numbered = {str(number): name for number, name in enumerate(names)}
    if not set(labels) <= set(names) and set(labels) <= numbered.keys():
        labels = [numbered[label] for label in labels]
    found = Domain("", objects(labels), objects(labels), objects(labels))
    check_spellings([*names, *found.class_names()])
    if names and (others := [name for name in found.class_names() if name not in names]):
        raise InputError(f"--class_names lacks {some(others)}")
    names = names or found.class_names()
    return np.eye(len(names), dtype=np.float32)[found.positions(names)], names
