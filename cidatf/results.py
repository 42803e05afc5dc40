"""What the Python API returns."""

import csv
import dataclasses
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cidatf.config.values import PathLike
from cidatf.data.lists import as_cell
from cidatf.storage.atomic import write_text

IN_SERVICE, HELD, NOT_EXPORTED = "in service", "held", "not exported"
PASS, REJECT, REVIEW = "pass", "reject", "review"


@dataclasses.dataclass(frozen=True)
class Run:
    """A finished run. It serves as a later job's `model`; `metrics` is its metrics.json."""

    output_dir: Path
    metrics: dict[str, Any]

    def __fspath__(self) -> str:
        return str(self.output_dir)

    @property
    def verdict(self) -> str | None:
        """Either "ok", "doubtful" or "failed"; None for a search."""
        return self.metrics.get("verdict", {}).get("level")

    @property
    def held(self) -> bool:
        """Whether it was kept out of service. `metrics["service"]` says why."""
        return self.metrics.get("service", {}).get("status") == HELD


@dataclasses.dataclass(frozen=True)
class Promotion:
    """What `promote` found, and did.

    Attributes:
        outcome: "better", "worse" or "undecided", by the labels; None if there were none.
        wins, losses: The labeled images on which only this model is right, and only the other.
        labels_needed: The fewest further labels that could let it in.
        reasons: Why it stays held.
        exports: The new versions.
    """

    in_service: bool
    outcome: str | None = None
    wins: int = 0
    losses: int = 0
    labels_needed: int = 0
    reasons: tuple[str, ...] = ()
    exports: tuple[Path, ...] = ()


@dataclasses.dataclass(frozen=True)
class Predictions:
    """A row for each image, in the input's order; `probabilities` has a column for each class.

    `unknown` runs from 0 to 1, and is high for an image of no known class. A model with an
    operating point gives `decisions`: "pass", "reject" or "review", or else a class or "review".
    """

    paths: list[str]
    class_names: tuple[str, ...]
    probabilities: np.ndarray
    unknown: np.ndarray
    unknown_threshold: float
    decisions: list[str] | None = None

    @classmethod
    def joined(cls, parts: Sequence["Predictions"]) -> "Predictions":
        return dataclasses.replace(
            parts[0],
            paths=[path for part in parts for path in part.paths],
            probabilities=np.concatenate([part.probabilities for part in parts]),
            unknown=np.concatenate([part.unknown for part in parts]),
            decisions=[each for part in parts for each in part.decisions or ()] or None,
        )

    @property
    def labels(self) -> list[str]:
        return [self.class_names[index] for index in self.probabilities.argmax(axis=1)]

    @property
    def names_or_blanks(self) -> list[str]:
        """A model of good parts alone has no name for those that it stops."""
        if len(self.class_names) > 1 or not self.decisions:
            return self.labels
        return [self.class_names[0] if made == PASS else "" for made in self.decisions]

    @property
    def confidences(self) -> np.ndarray:
        return self.probabilities.max(axis=1)

    @property
    def is_unknown(self) -> np.ndarray:
        return self.unknown > self.unknown_threshold

    def to_csv(self, path: PathLike | int | None = None, top_k: int = 1) -> str:
        """Returns the rows, and writes them to `path` if one is given. A number there is `top_k`.

        No text in them can run as a spreadsheet formula. Runners-up come last.
        """
        file, top_k = (None, path) if isinstance(path, int) else (path, top_k)
        text = self.csv_rows(top_k, has_header=True)
        if file is not None:
            write_text(Path(file), text)
        return text

    def csv_rows(self, top_k: int, has_header: bool) -> str:
        ranked = np.argsort(-self.probabilities, axis=1, kind="stable")[:, :top_k]
        header = ["path", "label", "confidence", "unknown", "is_unknown"]
        header += ["decision"] * bool(self.decisions)
        for rank in range(2, ranked.shape[1] + 1):
            header += [f"label_{rank}", f"confidence_{rank}"]
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerows([header] * has_header)
        for row, (image, flagged) in enumerate(zip(self.paths, self.is_unknown, strict=True)):
            cells = [as_cell(image)]
            for index in ranked[row]:
                cells += [as_cell(self.class_names[index]), f"{self.probabilities[row, index]:.4f}"]
            decided = [as_cell(self.decisions[row])] if self.decisions else []
            cells[3:3] = [f"{self.unknown[row]:.4f}", str(int(flagged)), *decided]
            writer.writerow(cells)
        return text.getvalue()
