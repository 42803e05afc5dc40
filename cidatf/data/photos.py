"""Images that stay on disk until a batch needs them."""

import dataclasses
import functools
import hashlib
from collections.abc import Callable
from pathlib import Path

import numpy as np

from cidatf.data.domain import Domain, objects
from cidatf.data.thumbnails import telling_hashes, within
from cidatf.recipes import COPIES


def digest(image: Path | np.ndarray) -> bytes:
    """Identifies an image by its content, whatever its name."""
    if isinstance(image, Path):
        with image.open("rb") as file:
            return hashlib.file_digest(file, "sha256").digest()
    return hashlib.sha256(str(image.shape).encode() + image.tobytes()).digest()


@dataclasses.dataclass(frozen=True)
class Photo:
    """Stands for prepared pixels. An object array of them is sampled and joined like any array."""

    digest: bytes
    load: Callable[[], np.ndarray]

    @functools.cached_property
    def by_pixels(self) -> "Photo":
        """Equal for a file and for its stored example, whose own digests differ."""
        return Photo(digest(self.load()), self.load)


def loaded(images: np.ndarray) -> np.ndarray:
    """What a network takes: the pixels of photos, and any other array as it is."""
    if images.dtype != object:
        return images
    return np.array([photo.load() for photo in images], np.uint8)


def as_photos(pixels: np.ndarray) -> np.ndarray:
    return objects([Photo(digest(image), image.view) for image in pixels])


def content(images: np.ndarray) -> np.ndarray:
    """One row of numbers for each image, equal only for equal images."""
    if images.dtype == object:
        digests = (each.digest if isinstance(each, Photo) else digest(each) for each in images)
        return np.frombuffer(b"".join(digests), np.uint8).reshape(-1, 32)
    return np.ascontiguousarray(images).reshape(len(images), -1)


def short_marks(images: np.ndarray) -> np.ndarray:
    """A number for each file, or prepared image, by which it can be known again."""
    digests = (each.digest if isinstance(each, Photo) else digest(each) for each in images)
    return np.frombuffer(b"".join(each[:8] for each in digests), "<u8")


def _marks(prepared: Domain) -> list[np.ndarray]:
    """As given and as prepared: features differ between machines, and files between formats."""
    forms = [form for form in (prepared.images, prepared.originals) if form is not None]
    return list(map(short_marks, forms))


def _group_marks(domain: Domain) -> np.ndarray:
    """Of the images that have a group."""
    digests = (
        hashlib.sha256(f"group {name}".encode()).digest() for name in domain.group_names if name
    )
    return np.frombuffer(b"".join(each[:8] for each in digests), "<u8")


def ranks_of(images: Domain) -> np.ndarray:
    """A number in 0..1 for each image, which its content fixes, or its group if it has one."""
    marks = short_marks(images.images).copy()
    marks[images.group_names != ""] = _group_marks(images)
    return marks / 2.0**64


def marks_of(prepared: Domain) -> np.ndarray:
    hashes = telling_hashes(prepared.pictures)[1]
    return np.unique(np.concatenate([*_marks(prepared), _group_marks(prepared), hashes]))


def is_marked(prepared: Domain, marks: np.ndarray) -> np.ndarray:
    """Which of these images have one of the marks, or are of a group or a near copy that has."""
    if not len(marks):
        return np.zeros(len(prepared), bool)
    found = np.any([np.isin(own, marks) for own in _marks(prepared)], axis=0)
    found[prepared.group_names != ""] |= np.isin(_group_marks(prepared), marks)
    rows, hashes = telling_hashes(prepared.pictures)
    found[rows] |= within(hashes, marks, COPIES.bits_of_copies) > 0
    return found


def is_among(images: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Which of these prepared images equal one of the others."""
    both = np.concatenate([others, images])
    if len(others) and both.dtype == object:
        both = objects([each.by_pixels if isinstance(each, Photo) else each for each in both])
    places = distinct(both)[1]
    return np.isin(places[len(others) :], places[: len(others)])


def rows_in(whole: np.ndarray, images: np.ndarray) -> np.ndarray:
    """Where each of these prepared images stands in the whole, which holds them all."""
    places = distinct(np.concatenate([whole, images]))[1]
    return np.unique(places, return_index=True)[1][places[len(whole) :]]


def distinct(images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the rows of the distinct images, and each image's place among those.

    They are ordered by content, so neither file names nor class folders can affect training.
    """
    flat = content(images)
    keys = flat.view(f"V{flat.shape[1] * flat.itemsize}").ravel()
    # np.unique would copy the images twice.
    order = np.argsort(keys, kind="stable")
    first = np.ones(len(order), bool)
    for start in range(1, len(order), 4096):
        run = keys[order[start - 1 : start + 4096]]
        first[start : start + 4096] = run[1:] != run[:-1]
    return order[first], (np.cumsum(first) - 1)[np.argsort(order)]
