"""True labels, which stand in for the person who fills in a sheet."""

import csv
import dataclasses
from pathlib import Path

from cidatf.data.domain import Domain, objects
from cidatf.data.preprocessing import Preprocessing
from cidatf.examples.store import digest_of


@dataclasses.dataclass
class Person:
    """Knows an image by its pixels, since a sheet may show the example store's copy of it."""

    preprocessing: Preprocessing
    known: dict[str, tuple[object, str]] = dataclasses.field(default_factory=dict)

    def meet(self, images: Domain) -> None:
        digests = map(digest_of, self.preprocessing.load(images.images))
        labeled = zip(images.images, images.required_labels(), strict=True)
        self.known |= dict(zip(digests, labeled, strict=True))

    def fill(self, sheet: Path, count: int, saved: Path) -> dict[object, str]:
        """Saves a copy in which the first rows have labels. Returns those, by their originals."""
        with sheet.open(newline="", encoding="utf-8-sig") as file:
            header, *rows = csv.reader(file)
        pixels = self.preprocessing.load(objects([Path(row[0]) for row in rows[:count]]))
        answers = [self.known[digest_of(each)] for each in pixels]
        for row, (_, label) in zip(rows, answers, strict=False):
            row[1] = label
        with saved.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([header, *rows])
        return dict(answers)
