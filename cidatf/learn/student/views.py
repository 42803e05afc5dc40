"""Crops and blends of a student's images, which its teacher answers too (arXiv 2106.05237).

What limits a student is how many images its teacher has answered, more than its own size.
"""

import contextlib
import dataclasses
import tempfile
from collections.abc import Iterator
from typing import IO

import numpy as np
import tensorflow as tf

from cidatf.config.shared import ReadingConfig
from cidatf.data.domain import Domain, objects
from cidatf.data.preprocessing import Preprocessing
from cidatf.features.cache import cache_folder
from cidatf.features.cluster import is_chief, plainly
from cidatf.features.preparation import Preparer
from cidatf.learn.student.lessons import Lessons
from cidatf.learn.training import sampling
from cidatf.learn.training.stages import Session
from cidatf.model.model import Model
from cidatf.progress import bar
from cidatf.recipes import STUDENT

_PART = 256


@dataclasses.dataclass(frozen=True)
class Views:
    """The taught images at the student's size, and after them those that were made of these.

    Attributes:
        spill: Their pixels, which stay on disk.
        originals: How many are the taught images themselves.
        probabilities, features: The teacher's. An original has its label for certain.
        worths: In shots.
    """

    spill: IO[bytes]
    shape: tuple[int, int, int]
    originals: int
    probabilities: np.ndarray
    features: np.ndarray
    worths: np.ndarray

    def __len__(self) -> int:
        return len(self.worths)

    @property
    def labels(self) -> np.ndarray:
        return self.probabilities.argmax(axis=1)

    def drawn(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return sampling.weighted(self.labels, self.worths, STUDENT.balancing, count, rng)

    def pixels(self, rows: np.ndarray) -> np.ndarray:
        pixels = np.empty((len(rows), *self.shape), np.uint8)
        for image, row in zip(pixels, rows, strict=True):
            self.spill.seek(int(row) * image.size)
            image[:] = np.frombuffer(self.spill.read(image.size), np.uint8).reshape(image.shape)
        return pixels

    def made(self) -> Iterator[Domain]:
        """Those that are no originals, part by part."""
        for start in range(self.originals, len(self), _PART):
            yield _listed(self.pixels(np.arange(start, min(start + _PART, len(self)))))


@contextlib.contextmanager
def answered_views(
    teacher: Model, lessons: Lessons, size: Preprocessing, config: ReadingConfig, session: Session
) -> Iterator[Views]:
    taught, names = lessons.images.take(lessons.is_taught), teacher.class_names
    certain = np.eye(len(names), dtype=np.float32)[taught.positions(names)]
    worths = np.where(lessons.is_shot[lessons.is_taught], 1, STUDENT.answer_worth)
    answered = min((1 + STUDENT.views_an_image) * len(taught), STUDENT.most_answers)
    count = max(int(answered * session.effort) - len(taught), 0)
    preparer = Preparer(teacher.space, dataclasses.replace(config, quiet=True))
    with tempfile.TemporaryFile(dir=cache_folder(config.cache_dir)) as spill:
        for row in range(len(taught)):
            spill.write(size.load(taught.images[row : row + 1]).tobytes())
        answers = [(certain, lessons.features[lessons.is_taught])]
        own = Views(spill, size.shape, len(taught), *answers[0], worths)
        with bar("the teacher's views", count, 0, config.quiet or not is_chief()) as progress:
            for start in range(0, count, _PART):
                pixels = _made(own, min(_PART, count - start), session.rng("views", start))
                spill.seek(0, 2)
                spill.write(pixels.tobytes())
                answers.append(_answers(teacher, preparer(_listed(pixels))[0]))
                progress.update(len(pixels))
        probabilities, features = map(np.concatenate, zip(*answers, strict=True))
        worths = np.append(worths, [STUDENT.answer_worth] * count)
        yield Views(spill, size.shape, len(taught), probabilities, features, worths)


def _listed(pixels: np.ndarray) -> Domain:
    return Domain("views", pixels, objects([""] * len(pixels)))


def _answers(teacher: Model, prepared: Domain | None) -> tuple[np.ndarray, np.ndarray]:
    assert prepared is not None
    return plainly(lambda: teacher.classifier.describe(prepared.images))


def _made(originals: Views, count: int, rng: np.random.Generator) -> np.ndarray:
    first, second = (
        tf.image.crop_and_resize(
            originals.pixels(originals.drawn(count, rng)),
            boxes(count, STUDENT.least_view_area, rng),
            np.arange(count, dtype=np.int32),
            originals.shape[:2],
        ).numpy()
        for _ in range(2)
    )
    shares = rng.uniform(0, 0.5, count) * (rng.random(count) < STUDENT.blended_share)
    return np.rint(first + shares.astype("f4")[:, None, None, None] * (second - first)).astype("u1")


def boxes(count: int, least_area: float, rng: np.random.Generator) -> np.ndarray:
    """(top, left, bottom, right) of random crops. Half of them are mirrored."""
    sides = rng.uniform(least_area, 1, (count, 1)) ** 0.5
    sides = np.minimum(sides * np.exp(rng.uniform(-1, 1, (count, 2)) * STUDENT.stretch), 1)
    corners = rng.random((count, 2)) * (1 - sides)
    found = np.hstack([corners, corners + sides]).astype(np.float32)
    return np.where(rng.random((count, 1)) < 0.5, found[:, [0, 3, 2, 1]], found)
