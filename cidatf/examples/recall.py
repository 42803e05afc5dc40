"""Reads a store back, as images that are prepared for one model."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from cidatf.data.domain import Domain, objects
from cidatf.data.names import JUNK
from cidatf.examples.labels import UNCLEAR, Label, current_labels
from cidatf.examples.store import EXAM, SOURCE, Contents

if TYPE_CHECKING:
    from cidatf.features.preparation import Preparer
    from cidatf.model.lineage import Lineage

_ORIGIN = "the example store"
# Of an image's digest and domain, whether it is in an exam, and its label.
Wanted = Callable[[str, str, bool, Label], bool]


@dataclasses.dataclass(frozen=True)
class Recalled:
    """The examples of the domains in use.

    Attributes:
        images: Their label is "" where no person's counts.
        domains, is_exam, is_source: For each image.
    """

    images: Domain
    domains: np.ndarray
    is_exam: np.ndarray
    is_source: np.ndarray

    @classmethod
    def read(
        cls,
        contents: Contents,
        lineage: Lineage,
        class_names: Sequence[str],
        learnt: Collection[str],
        is_suspect: Callable[[Any], bool],
        is_wanted: Wanted = lambda *_: True,
    ) -> Recalled:
        """An unlabeled image teaches only if its domain is one that the model has `learnt`."""
        labels, retired = current_labels(contents, lineage, is_suspect), contents.domains()
        rows = []
        for image, row in contents.images().items():
            name, kind = labels.get(image, Label(UNCLEAR, ""))
            # An image of a class that the model lacks waits until that class is taught.
            is_used = name in (*class_names, JUNK, UNCLEAR) and not retired[row["domain"]]
            is_used &= bool(name) or row["role"] == EXAM or row["domain"] in learnt
            is_used = is_used and is_wanted(
                image, row["domain"], row["role"] == EXAM, Label(name, kind)
            )
            if is_used and (picture := contents.pixels(image)) is not None:
                rows.append({**row, "pixels": picture, "label": name, "kind": kind})
        ids = objects([str(contents.file(row["digest"])) for row in rows])
        columns = "pixels", "label", "kind", "group_name", "domain", "role"
        pixels, names, kinds, groups, domains, roles = (
            objects([row[column] for row in rows]) for column in columns
        )
        images = Domain(_ORIGIN, pixels, ids, names, groups=groups)
        return cls(images, domains, roles == EXAM, kinds == SOURCE)

    def prepared(self, preparer: Preparer) -> Recalled:
        (images,) = preparer(self.images or None)
        empty = dataclasses.replace(self.images, images=preparer.space.empty())
        return dataclasses.replace(self, images=images or empty)

    def take(self, rows: np.ndarray) -> Recalled:
        columns = self.domains[rows], self.is_exam[rows], self.is_source[rows]
        return Recalled(self.images.take(rows), *columns)

    @property
    def labels(self) -> np.ndarray:
        return self.images.required_labels()


def all_images(contents: Contents, digests: Sequence[str] | None = None) -> Domain:
    """Or those with these digests, whatever their roles and domains. Their ids are the digests."""
    wanted = contents.images() if digests is None else digests
    found = {image: contents.pixels(image) for image in wanted}
    ids = [image for image, pixels in found.items() if pixels is not None]
    return Domain(_ORIGIN, objects([found[image] for image in ids]), objects(ids))
