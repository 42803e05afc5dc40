"""Puts what a command is shown into the store: every typed label, and a sample of the rest."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from cidatf.data import sheets
from cidatf.data.location import locate
from cidatf.data.photos import ranks_of
from cidatf.examples.labels import edits_of
from cidatf.examples.places import domain_name
from cidatf.examples.store import (
    AUDIT,
    CONTEST,
    EXAM,
    SHEET,
    SOURCE,
    TEACH,
    TEST,
    Batch,
    Contents,
    NewImage,
    digest_of,
)
from cidatf.recipes import STORE
from cidatf.storage.atomic import file_digest, relative

if TYPE_CHECKING:
    from cidatf.config.shared import ExamplesConfig
    from cidatf.data.domain import Domain
    from cidatf.features.preparation import Preparer
    from cidatf.features.spaces import InputSpace
    from cidatf.model.lineage import Lineage


@dataclasses.dataclass(frozen=True)
class Intake:
    """Writes to an open store, for one model.

    Attributes:
        unnamed: The domain of images that came from no folder.
        run: The fingerprint of the run that is given them, if a run is.
    """

    contents: Contents
    preparer: Preparer
    config: ExamplesConfig
    lineage: Lineage
    unnamed: str
    run: str

    def name(self, images: Domain) -> str:
        """Of the domain of images that came from one place."""
        return domain_name(images, images.place, self.config.data_dir) or self.unnamed

    def source(self, train: Domain, held_out: Domain, domain: str) -> None:
        """Takes the place of any earlier source."""
        self.contents.rows("DELETE FROM batches WHERE kind = ?", SOURCE)
        self.contents.meet(domain)
        labels, order = train.positions(train.class_names()), np.argsort(-ranks_of(train))
        places = np.zeros(len(train), int)
        for label in range(labels.max() + 1):
            rows = order[labels[order] == label]
            places[rows] = np.arange(len(rows))
        most = max(STORE.most_of_source, STORE.least_a_class * (labels.max() + 1))
        sample = train.take(order[np.argsort(places[order], kind="stable")[:most]])
        self._label(sample, self._add(sample, domain, TEACH), SOURCE)
        self.test(held_out, domain, share=1)

    def unlabeled(self, images: Domain, domain: str) -> None:
        """Sets aside its exam, and samples the rest."""
        self.contents.meet(domain)
        ranks = ranks_of(images)
        order, count = np.argsort(ranks), np.sum(ranks < STORE.exam_share)
        for role, rows in ((EXAM, order[:count]), (TEACH, order[count:][::-1])):
            self._add(images.take(rows[: self.contents.bounds(role)[0]]), domain, role)

    def test(self, labeled: Domain, domain: str, share: float = STORE.test_share) -> None:
        """A part of it joins the exam. The rest stays free to be given as shots one day."""
        ranks = ranks_of(labeled)
        rows = np.argsort(ranks)[: min(np.sum(ranks < share), STORE.most_a_domain)]
        digests = self._add(part := labeled.take(rows), domain, EXAM)
        images = self.contents.images()
        is_exam = np.array([images[each]["role"] == EXAM for each in digests], bool)
        self._label(part.take(is_exam), np.array(digests)[is_exam].tolist(), TEST)

    def typed(self, labeled: Domain, domains: Sequence[str], kind: str) -> list[str]:
        """Labels that a person gave, all of which are kept. Returns the images' digests.

        An audit joins the exam, whatever it was given as.
        """
        digests = self._add(labeled, domains, TEACH)
        if (sheet := self.sheet_of(labeled)) and sheets.is_audit(sheet):
            self.contents.set_role(digests, EXAM)
            kind = AUDIT if sheets.is_even_audit(sheet) else CONTEST
        self._label(labeled, digests, kind)
        return digests

    def sheet_of(self, labeled: Domain) -> Path | None:
        return sheets.picks_of(labeled, self.config.data_dir)

    def judging(self, labeled: Domain, domain: str, share: float = STORE.test_share) -> None:
        """Labels that were given to judge a model. A sheet's teach, unless it is an audit."""
        if self.sheet_of(labeled):
            self.typed(labeled, [domain] * len(labeled), SHEET)
        else:
            self.test(labeled, domain, share)

    def _add(self, images: Domain, domains: str | Sequence[str], role: str) -> list[str]:
        names = [domains] * len(images) if isinstance(domains, str) else domains
        digests = []
        for rows in _parts(len(images)):
            part = images.take(rows)
            pixels = self.preparer.space.preprocessing.load(part.pictures)
            self.preparer.share_features(part.pictures, pixels)
            columns = pixels, names[rows], ranks_of(part), part.group_names
            new = [NewImage(p, d, role, r, g) for p, d, r, g in zip(*columns, strict=True)]
            digests += self.contents.add_images(new)
        return digests

    def _label(self, labeled: Domain, digests: Sequence[str], kind: str) -> None:
        if not digests:
            return
        path = checksum = ""
        if labeled.place:
            file = Path(locate("labels", labeled.place, self.config.data_dir).name)
            path, checksum = whereabouts(file, self.contents.path)
        batch = Batch(
            kind, path, checksum, edits_of(self.lineage), "" if kind == SOURCE else self.run
        )
        labels = dict(zip(digests, map(str, labeled.required_labels()), strict=True))
        self.contents.add_labels(batch, labels)


def stored_digests(images: Domain, space: InputSpace) -> list[str]:
    """Those that these images have in a store, or would have."""
    parts = (space.preprocessing.load(images.pictures[rows]) for rows in _parts(len(images)))
    return [digest_of(pixels) for part in parts for pixels in part]


def whereabouts(file: Path, store: Path) -> tuple[str, str]:
    """By which a file or folder of labels is known again."""
    path = relative(file, store).encode(errors="replace").decode()
    return path, file_digest(file) if file.is_file() else ""


def _parts(count: int) -> Iterator[slice]:
    """So that the pixels of many photos are never in memory at once."""
    return (slice(start, start + 256) for start in range(0, count, 256))
