"""Which columns of a table hold the images and their labels."""

import dataclasses
import re
from collections.abc import Iterable, Iterator, Sequence

from cidatf.errors import InputError, some, warn

# Without case, spaces or signs, and the likeliest first.
_PATHS = (
    *("path", "file", "filename", "filepath", "imagepath", "image", "imagename", "imagefile"),
    *("imageid", "img", "imgpath", "imgname", "paths", "files", "filenames", "images", "fname"),
)
_LABELS = (
    *("label", "class", "classname", "category", "labels", "classes", "labelname"),
    *("categoryname", "choice", "tag", "tags", "groundtruth", "target", "classid", "labelid"),
    *("prediction", "predictions", "predicted", "predictedlabel", "predictedclass", "pred"),
)
_DESCRIPTIONS = ("description", "descriptions", "text", "prompt", "caption", "definition")
_GROUPS = ("group", "groups", "groupid")
_NO_LABELS = (
    *("confidence", "score", "unknown", "split", "set", "subset", "fold", "id", "index"),
    *("width", "height", "size", "date", "notes", "comment", "annotator", "guess", "drawnfrom"),
    "checksum",
)
_FLAGS = {"0": False, "0.0": False, "false": False, "": False, "1": True, "1.0": True, "true": True}

Row = tuple[int, Sequence[str]]


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()


def _find(header: Sequence[str], names: Iterable[str]) -> int | None:
    keys = [_key(cell) for cell in header]
    return next((keys.index(name) for name in names if name in keys), None)


def path_column(header: Sequence[str]) -> int | None:
    return _find(header, _PATHS)


def id_column(header: Sequence[str]) -> int | None:
    return _find(header, (*_PATHS, "id", "ids", "idcode", "imgid", "name", "stem"))


def split_column(header: Sequence[str]) -> int | None:
    return _find(header, ["split"])


def label_and_description(header: Sequence[str]) -> tuple[int, int] | None:
    label, text = _find(header, [*_LABELS, "name"]), _find(header, _DESCRIPTIONS)
    return None if label is None or text is None else (label, text)


def names_labels(header: Sequence[str], wanted: str | None = None) -> bool:
    return _find(header, [_key(wanted), *_LABELS] if wanted else _LABELS) is not None


def name_and_number(header: Sequence[str]) -> tuple[int | None, int | None]:
    """The columns of a table of class names."""
    numbers = ("index", "id", "classid", "labelid", "number")
    names = ("name", "names", "classname", "classnames", *(n for n in _LABELS if n not in numbers))
    return _find(header, names), _find(header, numbers)


@dataclasses.dataclass(frozen=True)
class Table:
    """The columns of a list. `header` is None where it has none."""

    header: Sequence[str] | None
    image: int
    width: int

    def labels(self, rows: Iterable[Row], wanted: str | None) -> Iterator[tuple[int, str, str]]:
        """Yields (line, image, label). `wanted` is the value of --label_column."""
        taken = self.image, self.group_column(wanted)
        others = [column for column in range(self.width) if column not in taken]
        column = self._label_column(others, wanted)
        flags = [c for c in others if self.header and _key(self.header[c]) not in ("", *_NO_LABELS)]
        for line, cells in rows:
            label = self._one_hot(cells, flags, line) if column is None else cells[column]
            yield line, cells[self.image], label

    def group_column(self, labels: str | None, labeled: bool = True) -> int | None:
        """Unless it holds the labels: as --label_column says, or as the only column left."""
        header = self.header or ()
        if (column := _find(header, _GROUPS)) is None:
            return None
        is_wanted = _key(labels or "") in (_key(header[column]), str(column + 1))
        is_alone = labeled and sum(_key(cell) not in ("", *_NO_LABELS) for cell in header) < 3
        return None if is_wanted or is_alone else column

    def score_columns(self) -> list[int]:
        """Those that may hold the probabilities of classes."""
        keys, others = [_key(cell) for cell in self.header or ()], ("", *_LABELS, *_NO_LABELS)
        found = [c for c, key in enumerate(keys) if c != self.image and key not in others]
        return found or [c for c, key in enumerate(keys) if key == "score"]

    def _label_column(self, others: list[int], wanted: str | None) -> int | None:
        """None for one-hot columns. A column past the last is blank."""
        header = self.header or ()
        if wanted and (column := _find(header, [_key(wanted)])) is not None:
            return column
        if wanted and wanted.isdecimal() and int(wanted) - 1 in others:
            return int(wanted) - 1
        # One flag serves all of a job's lists, of which some may leave nothing to choose.
        if wanted and len(others) > 1:
            has = f"its columns are {some(header)}" if header else "count its columns from 1"
            raise InputError(f"there is no --label_column {wanted!r}; {has}")
        if (column := _find(header, _LABELS)) is not None:
            return column
        if not header:
            return others[0] if others else self.width
        candidates = [c for c in others if _key(header[c]) not in ("", *_NO_LABELS)]
        if not candidates or _find(header, ["confidence"]) is not None:
            return self.width
        if len(others) == 1:
            warn(f"taking the column {header[others[0]]!r} as the labels")
            return others[0]
        if len(candidates) == 1:
            raise self._undecided()
        return None

    def _one_hot(self, cells: Sequence[str], columns: list[int], line: int) -> str:
        assert self.header is not None
        if any(cells[column].casefold() not in _FLAGS for column in columns):
            raise self._undecided()
        marked = [self.header[column] for column in columns if _FLAGS[cells[column].casefold()]]
        if len(marked) > 1:
            raise InputError(
                f"line {line} marks {some(marked)}, and an image has one class; "
                "if one column holds the labels, name it with --label_column"
            )
        return "".join(marked)

    def _undecided(self) -> InputError:
        return InputError(
            f"which of the columns {some(self.header or (), 20)} holds the labels? "
            "Name it with --label_column"
        )
