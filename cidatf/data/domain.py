"""The one type that every reader yields."""

import dataclasses
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from cidatf.data.ranges import PixelRange
from cidatf.errors import InputError, some

# Prepared images, and the position of each one's class.
Labeled = tuple[np.ndarray, np.ndarray]


@dataclasses.dataclass(frozen=True)
class Domain:
    """Images from one place.

    Attributes:
        origin: Where they came from, as messages should name it.
        images: uint8 pixels (N, height, width, channels), or an object array of N images,
            each a path that is decoded on use, or pixels.
        ids: A string for each image: its path, or its position in an array.
        labels: A class name for each image, or None.
        originals: Once `images` is prepared, the paths or pixels that it came from.
        pixel_range: What their values spanned, if they came as arrays that were not 8-bit.
        groups: For each image: the part, patient or track that it shows, or "" if none is named.
        lines: For each image of a list: the number of its line.
        places: For each image: the value of the flag that gave it, or "" if that was no path.
    """

    origin: str
    images: np.ndarray
    ids: np.ndarray
    labels: np.ndarray | None = None
    originals: np.ndarray | None = None
    pixel_range: PixelRange | None = None
    groups: np.ndarray | None = None
    lines: np.ndarray | None = None
    places: np.ndarray | None = None

    @classmethod
    def pooled(cls, parts: Sequence["Domain | None"]) -> "Domain | None":
        """All of them listed, or all prepared. It has labels if each of them has."""
        given = [*filter(None, parts)]
        if len(given) < 2:
            return next(iter(given), None)

        def joined(column: Callable[[Domain], Any]) -> np.ndarray:
            return objects([item for part in given for item in column(part)])

        forms = {(part.images.dtype, part.images.shape[1:]) for part in given}
        images = np.concatenate([p.images for p in given]) if len(forms) == 1 else None
        has_labels = all(part.labels is not None for part in given)
        is_prepared = any(part.originals is not None for part in given)
        return cls(
            " and ".join(dict.fromkeys(part.origin for part in given)),
            joined(lambda part: part.images) if images is None else images,
            joined(lambda part: part.ids),
            joined(lambda part: part.labels) if has_labels else None,
            joined(lambda part: part.pictures) if is_prepared else None,
            next(filter(None, (part.pixel_range for part in given)), None),
            joined(lambda part: part.group_names),
            places=joined(lambda part: part.place_names),
        )

    @property
    def place_names(self) -> np.ndarray:
        return objects([""] * len(self)) if self.places is None else self.places

    @property
    def place(self) -> str:
        """Of images that came from one."""
        return next(iter(self.place_names), "")

    def by_place(self) -> list["Domain"]:
        places = self.place_names
        return [self.take(places == place) for place in dict.fromkeys(places)]

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def pictures(self) -> np.ndarray:
        """Paths or pixels to show."""
        return self.images if self.originals is None else self.originals

    def take(self, rows: np.ndarray | slice) -> "Domain":
        columns = {name: v[rows] for name, v in vars(self).items() if isinstance(v, np.ndarray)}
        return dataclasses.replace(self, **columns)  # type: ignore[arg-type]

    @property
    def group_names(self) -> np.ndarray:
        return objects([""] * len(self)) if self.groups is None else self.groups

    def as_listed(self) -> "Domain":
        """Its images as they were before they were prepared."""
        return dataclasses.replace(self, images=self.pictures, originals=None)

    def joined(self, other: "Domain") -> "Domain":
        """With another's prepared images, which have no class."""
        whole = Domain.pooled([self, dataclasses.replace(other, labels=objects([""] * len(other)))])
        return dataclasses.replace(whole or self, origin=self.origin)

    def without_labels(self) -> "Domain":
        return dataclasses.replace(self, labels=None)

    def required_labels(self) -> np.ndarray:
        if self.labels is None:
            raise InputError(
                f"{self.origin} needs a label for every image: "
                "use a folder for each class, a list with labels, or a label array"
            )
        return self.labels

    def class_names(self) -> list[str]:
        """The distinct labels: numbers by value, then other names alphabetically."""
        names = set(self.required_labels().tolist())
        return sorted(names, key=lambda n: (0, int(n), n) if n.isdecimal() else (1, 0, n))

    def positions(self, class_names: Sequence[str]) -> np.ndarray:
        """Each label's position in `class_names`, or -1."""
        position = {name: index for index, name in enumerate(class_names)}
        return np.array([position.get(name, -1) for name in self.required_labels()], np.int32)

    def labeled_by(self, class_names: Sequence[str]) -> Labeled:
        return self.images, self.positions(class_names)

    def only(self, class_names: Collection[str]) -> "Domain":
        kept = self.take(self.positions(list(class_names)) >= 0)
        if not len(kept):
            raise InputError(
                f"{self.origin} has none of the classes {some(class_names)}; "
                f"it has {some(self.class_names())}"
            )
        return kept


def objects(items: Sequence[object]) -> np.ndarray:
    """A one-dimensional object array, even of items that are arrays of one shape."""
    return np.fromiter(items, object, len(items))


def named_groups(domain: Domain) -> np.ndarray:
    """(N,) a number for each image's group, by a list's column `group` alone."""
    names = domain.group_names
    rows = np.where(names == "", np.arange(len(names)), first_rows(names.astype(str)))
    return np.unique(rows, return_inverse=True)[1]


def first_rows(groups: np.ndarray) -> np.ndarray:
    firsts, places = np.unique(groups, return_index=True, return_inverse=True)[1:]
    return firsts[places]
