"""All that the gate knows of two models: their answers for some images, and the labels so far."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

# Why an image has its label: it came with it, or was drawn among all on which the two differ.
# Any other reason is the title of the one claim that it was drawn for.
GIVEN, AT_RANDOM = "given", "at random"
_BLANK = {
    "marks": "",
    "domains": "",
    "before": "",
    "after": "",
    "labels": "",
    "drawn": GIVEN,
    "is_new": True,
    "is_sampled": True,
    "is_skipped": False,
    "is_spent": False,
    "sets_point": False,
    "stopped_before": False,
    "stopped_after": False,
}


@dataclasses.dataclass(frozen=True)
class Answers:
    """A row for each image. Neither model has learnt any of them with its label.

    Attributes:
        marks: Each is known again by this digest of its pixels.
        before, after, labels: The rival's class, the candidate's and the true one, or "".
        is_new: Whether its domain is one that the candidate was made for.
        is_sampled: Whether it came with no label, as a part of its domain that nobody has picked.
            A row that is neither sampled nor labeled stands in for images that are not at hand.
        is_spent: Whether its label was known when the candidate was rolled back.
        sets_point: Whether its label set the candidate's threshold, which it then cannot judge.
        stopped_before, stopped_after: Where both pass and reject parts: whether it did not pass.
    """

    marks: np.ndarray
    domains: np.ndarray
    before: np.ndarray
    after: np.ndarray
    labels: np.ndarray
    drawn: np.ndarray
    is_new: np.ndarray
    is_sampled: np.ndarray
    is_skipped: np.ndarray
    is_spent: np.ndarray
    sets_point: np.ndarray
    stopped_before: np.ndarray
    stopped_after: np.ndarray

    @classmethod
    def of(cls, **columns: Any) -> "Answers":
        """A column may be left out, or be one value for all rows. `before` sets their number."""
        count, arrays = len(columns.get("before", ())), {}
        for name, blank in _BLANK.items():
            arrays[name] = np.empty(count, bool if isinstance(blank, bool) else object)
            arrays[name][:] = columns.get(name, blank)
        return cls(**arrays)

    def __len__(self) -> int:
        return len(self.marks)

    def columns(self) -> dict[str, list[Any]]:
        return {name: column.tolist() for name, column in vars(self).items()}

    def take(self, rows: np.ndarray) -> "Answers":
        return Answers(**{name: column[rows] for name, column in vars(self).items()})

    def joined(self, other: "Answers") -> "Answers":
        return Answers(**{n: np.append(own, getattr(other, n)) for n, own in vars(self).items()})

    def updated(self, marks: Sequence[str], **columns: Any) -> "Answers":
        """With these values for the images that it has a row for."""
        places = {mark: row for row, mark in enumerate(self.marks)}
        rows = np.array([places.get(mark, -1) for mark in marks], int)
        changed = {name: getattr(self, name).copy() for name in columns}
        for name, values in columns.items():
            values = np.broadcast_to(np.array(values, changed[name].dtype), rows.shape)
            changed[name][rows[rows >= 0]] = values[rows >= 0]
        return dataclasses.replace(self, **changed)

    def renamed(self, changes: Mapping[str, str | None]) -> "Answers":
        """For an edit of the candidate. It has no rows that are labeled as a retired class."""
        names = {
            name: [changes.get(each, each) or "" for each in getattr(self, name)]
            for name in ("before", "after", "labels")
        }
        is_kept = np.array([changes.get(label, label) is not None for label in self.labels], bool)
        return Answers.of(**vars(self) | names).take(is_kept)

    @property
    def is_labeled(self) -> np.ndarray:
        return self.labels != ""

    @property
    def is_given(self) -> np.ndarray:
        return self.is_labeled & (self.drawn == GIVEN)

    @property
    def is_askable(self) -> np.ndarray:
        return self.is_sampled & ~self.is_labeled & ~self.is_skipped

    @property
    def stands_in(self) -> np.ndarray:
        return ~self.is_sampled & ~self.is_labeled
