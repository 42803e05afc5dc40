"""What the Python API returns."""

import csv
import dataclasses
import io
from pathlib import Path
from typing import Any

import numpy as np

from cidatf.data.lists import as_cell


@dataclasses.dataclass(frozen=True)
class Run:
    """A finished run. Pass `output_dir` as a later job's `model`; `metrics` is its metrics.json."""

    output_dir: Path
    metrics: dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Predictions:
    """A row for each image, in the input's order; `probabilities` has a column for each class."""

    paths: list[str]
    class_names: tuple[str, ...]
    probabilities: np.ndarray

    @property
    def labels(self) -> list[str]:
        return [self.class_names[index] for index in self.probabilities.argmax(axis=1)]

    @property
    def confidences(self) -> np.ndarray:
        return self.probabilities.max(axis=1)

    def to_csv(self) -> str:
        """`path,label,confidence` rows, in which no text can run as a spreadsheet formula."""
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(["path", "label", "confidence"])
        for path, label, confidence in zip(self.paths, self.labels, self.confidences, strict=True):
            writer.writerow([as_cell(path), as_cell(label), f"{confidence:.4f}"])
        return text.getvalue()
