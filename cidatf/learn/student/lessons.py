"""What a student learns from: images, with their teacher's answers or their true labels."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from cidatf.data.domain import Domain, objects
from cidatf.data.groups import groups_of, held_out
from cidatf.data.names import JUNK
from cidatf.data.photos import distinct, short_marks
from cidatf.model.model import Model
from cidatf.recipes import STUDENT


@dataclasses.dataclass(frozen=True)
class Lessons:
    """Distinct images, as they were listed. Each has a class, or is labeled as junk.

    Attributes:
        is_shot: Whether its label is a true one.
        is_held_out: Whether it is kept from training, to choose and to check the student.
        is_typical: Whether the teacher takes it for an image of a known class.
        probabilities, features: The teacher's.
    """

    images: Domain
    is_shot: np.ndarray
    is_held_out: np.ndarray
    is_typical: np.ndarray
    probabilities: np.ndarray
    features: np.ndarray

    @classmethod
    def of(
        cls,
        teacher: Model,
        unlabeled: Sequence[Domain | None],
        shots: Sequence[Domain | None] = (),
        rejects: Domain | None = None,
    ) -> "Lessons | None":
        """Of images that were prepared for the teacher. None if there are none."""
        junk = rejects and dataclasses.replace(rejects, labels=objects([JUNK] * len(rejects)))
        labeled = [*filter(None, [*shots, junk])]
        if not (parts := [*labeled, *filter(None, unlabeled)]):
            return None
        inputs = np.concatenate([part.images for part in parts])
        # Of copies, the first counts, and so the labeled one.
        rows = distinct(inputs)[0]
        pictures = objects([picture for part in parts for picture in part.pictures])[rows]
        probabilities, features = teacher.classifier.describe(inputs[rows])
        unknown = teacher.predictor.unknown
        scores = unknown(features).numpy()
        labels = objects(teacher.class_names)[probabilities.argmax(axis=1)]
        labels[(scores >= 1) & bool(len(unknown.rejects))] = JUNK
        given = objects([label for part in labeled for label in part.required_labels()])
        is_shot = rows < len(given)
        labels[is_shot] = given[rows[is_shot]]
        ids = np.concatenate([part.ids for part in parts])[rows]
        groups = np.concatenate([part.group_names for part in parts])[rows]
        images = Domain(parts[-1].origin, inputs[rows], ids, labels, pictures, groups=groups)
        return cls(
            images.as_listed(),
            is_shot,
            _held_out(images, ~is_shot & (labels != JUNK)),
            scores <= max(float(unknown.threshold), float(np.median(scores))),
            np.asarray(teacher.predictor.tempered(probabilities)),
            features,
        )

    @property
    def is_junk(self) -> np.ndarray:
        return self.images.required_labels() == JUNK

    @property
    def is_taught(self) -> np.ndarray:
        return ~self.is_held_out & ~self.is_junk


def _held_out(prepared: Domain, may_be: np.ndarray) -> np.ndarray:
    """A share of each class. Their digests choose, so the next student is spared much the same."""
    labels, marks, classes = prepared.required_labels(), short_marks(prepared.pictures), []
    for name in prepared.class_names():
        rows = np.flatnonzero((labels == name) & may_be)
        count = round(STUDENT.held_out_share * np.sum(labels == name))
        classes.append((rows[np.argsort(marks[rows])], count))
    return held_out(groups_of(prepared), classes)
