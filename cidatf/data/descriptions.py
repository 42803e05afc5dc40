"""What classes look like, in words: rows of `label,description`."""

import csv
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from cidatf import limits
from cidatf.config.values import Descriptions, PathLike
from cidatf.data import columns
from cidatf.data.lists import SEPARATORS, cells_of, from_cell
from cidatf.data.names import class_name
from cidatf.data.text import read_lines
from cidatf.errors import InputError

_LONGEST_PREAMBLE = 20


def in_words(name: str) -> str:
    """`back_pack` and `BackPack` as a text model knows them."""
    return " ".join(re.sub(r"(?<=[a-z])(?=[A-Z])|[_/-]", " ", name).split())


def read_descriptions(given: Descriptions, data_dir: PathLike | None) -> dict[str, list[str]]:
    """Each class's descriptions. One that has none is described by its name."""
    if isinstance(given, Mapping):
        texts = {n: [each] if isinstance(each, str) else each or [""] for n, each in given.items()}
        pairs = [(str(name), str(text)) for name in texts for text in texts[name]]
    else:
        path = Path(data_dir or "", Path(given).expanduser())
        try:
            pairs = list(_pairs(read_lines(path)))
        except (InputError, OSError, csv.Error) as error:
            raise InputError(f"--descriptions={given}: {error}") from error
    if not pairs or not all(label.strip() for label, _ in pairs):
        raise InputError("--descriptions: expected rows of 'label,description'")
    limits.require_within("--descriptions", len(pairs), limits.MOST_DESCRIPTIONS, "rows")
    described: dict[str, list[str]] = {}
    for label, text in pairs:
        described.setdefault(class_name(label), []).append(" ".join(text.split()))
    return {n: list(filter(None, texts)) or [in_words(n)] for n, texts in described.items()}


def _pairs(lines: list[str]) -> Iterator[tuple[str, str]]:
    lines = ["" if line.lstrip().startswith(("#", "```")) else line for line in lines]
    start, separator, header = _header(lines)
    label, text = (columns.label_and_description(header) if header else None) or (0, 1)
    rows = (f"{line}\n" for line in lines[start:])
    reader = csv.reader(rows, delimiter=separator, skipinitialspace=True, strict=True)
    has_texts = None
    for row in reader:
        if not any(map(str.strip, row)):
            continue
        row += [""] * (max(label, text) + 1 - len(row))
        # A description in the last column may hold the separator with no quotes.
        end = None if text >= len(header) - 1 else text + 1
        words = from_cell(f"{separator} ".join(filter(str.strip, row[text:end])))
        place = f"line {start + reader.line_num}"
        if not from_cell(row[label]):
            raise InputError(f"{place} has no label")
        has_texts = bool(words) if has_texts is None else has_texts
        if not header and has_texts != bool(words):
            raise InputError(
                f"{place}: only some lines have a description; "
                "put the header 'label,description' above the first class"
            )
        yield from_cell(row[label]), words


def _header(lines: list[str]) -> tuple[int, str, list[str]]:
    """Where the rows start, their separator, and the header's cells if there is one."""
    filled = [(n, line) for n, line in enumerate(lines) if line.strip(f' "{SEPARATORS}')]
    for number, line in filled[:_LONGEST_PREAMBLE]:
        for separator in SEPARATORS:
            header = cells_of(line, separator)
            if columns.label_and_description(header):
                return number + 1, separator, header
    # A list of names alone may have a header too.
    if filled and len(header := cells_of(filled[0][1], ",")) == 1 and columns.names_labels(header):
        return filled[0][0] + 1, ",", header
    found = (re.search(f"[{SEPARATORS}]", re.sub('"[^"]*"', "", line)) for _, line in filled)
    return 0, next((match[0] for match in found if match), ","), []
