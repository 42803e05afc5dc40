"""A student on a given backbone: a linear head, an unknown score, and a memory."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from cidatf.config.shared import ReadingConfig
from cidatf.data.domain import Domain
from cidatf.data.photos import marks_of
from cidatf.features.preparation import Preparer
from cidatf.learn.confidence import calibrated
from cidatf.learn.inputs.start import with_weighed_depths
from cidatf.learn.student.lessons import Lessons
from cidatf.learn.student.views import Views
from cidatf.learn.training.least_squares import Weighted, solve
from cidatf.model.architecture import Architecture
from cidatf.model.classifier import Classifier
from cidatf.model.model import Memory, Model
from cidatf.model.predictor import Predictor
from cidatf.model.replay import ReplayGaussians
from cidatf.model.unknown import UnknownScore
from cidatf.recipes import STUDENT, UNKNOWN


@dataclasses.dataclass(frozen=True)
class Student:
    """A student, with what its training found.

    Attributes:
        held_out: Images that it never saw, prepared for it, with the teacher's answers as labels.
        trusts_teacher: If not, the shots showed that it does better on them alone.
        likely_accuracy: On the held-out images, by the teacher's probabilities.
    """

    model: Model
    held_out: Domain | None = None
    trusts_teacher: bool = True
    likely_accuracy: float = 0
    is_tuned: bool = False


def with_fresh_head(
    architecture: Architecture,
    teacher: Model,
    lessons: Lessons,
    config: ReadingConfig,
    views: Views | None = None,
) -> Student:
    """A first student. The `architecture` has yet to weigh its depths."""
    (images,) = Preparer(architecture.space, config)(lessons.images)
    assert images is not None
    taught = images.take(lessons.is_taught)
    architecture, (images,) = with_weighed_depths(architecture, taught, taught, [images])
    assert images is not None
    more = []
    if views and len(views) > views.originals:
        preparer = Preparer(architecture.space, dataclasses.replace(config, quiet=True))
        features = np.concatenate([preparer.load(part).images for part in views.made()])
        worths = np.full(len(features), STUDENT.view_worth)
        more.append((features, views.labels[views.originals :], worths))
    return _fitted(Classifier(architecture), teacher, lessons, images, None, more)


def with_refitted_head(
    architecture: Architecture,
    earlier: Model,
    teacher: Model,
    lessons: Lessons | None,
    config: ReadingConfig,
) -> Student:
    """The student of an upgraded teacher. Its backbone stays, and so its memory still holds."""
    classifier = Classifier(architecture)
    if lessons is None or not lessons.is_taught.any():
        if architecture.class_names == earlier.class_names:
            classifier = earlier.classifier
        else:
            solve(classifier, [_past(earlier)])
        unknown = earlier.predictor.unknown
        if lessons and (junk := Preparer(architecture.space, config)(lessons.images)[0]):
            unknown = unknown.rejecting(np.array([*unknown.rejects, *junk.images]))
        predictor = Predictor(classifier, unknown, earlier.predictor.temperature)
        return Student(Model(predictor, earlier.memory))
    (images,) = Preparer(architecture.space, config)(lessons.images)
    assert images is not None
    return _fitted(classifier, teacher, lessons, images, earlier)


def _past(earlier: Model) -> Weighted:
    features, labels, weights = earlier.memory.replay.points()
    return features, labels, STUDENT.past_worth * weights


def _fitted(
    classifier: Classifier,
    teacher: Model,
    lessons: Lessons,
    images: Domain,
    earlier: Model | None,
    more: Sequence[Weighted] = (),
) -> Student:
    taught, is_shot = images.take(lessons.is_taught), lessons.is_shot[lessons.is_taught]
    features, labels = taught.labeled_by(classifier.class_names)

    def fit(worth: float, rows: np.ndarray | slice = slice(None), *views: Weighted) -> None:
        own = features[rows], labels[rows], np.where(is_shot, 1, worth)[rows]
        solve(classifier, [own, _past(earlier)] if earlier else [own, *views])

    def left_out(worth: float) -> np.ndarray:
        folds, given = np.full(len(labels), -1), labels.copy()
        folds[is_shot] = np.argsort(np.argsort(labels[is_shot], kind="stable")) % STUDENT.folds
        for fold in range(STUDENT.folds):
            fit(worth, folds != fold)
            given[folds == fold] = classifier.labels(features[folds == fold])
        return given[is_shot]

    trusts, shots_right = True, None
    if is_shot.sum() >= STUDENT.fewest_shots:
        answers = [left_out(STUDENT.doubted_worth), left_out(STUDENT.answer_worth)]
        gains = (answers[0] == labels[is_shot]).astype(int) - (answers[1] == labels[is_shot])
        # The teacher knows more than a few shots, unless they say otherwise by a standard error.
        trusts = bool(gains.sum() <= np.abs(gains).sum() ** 0.5)
        shots_right = None if trusts else answers[0] == labels[is_shot]
    if trusts:
        fit(STUDENT.answer_worth, slice(None), *more)
    else:
        fit(STUDENT.doubted_worth)
    replay = ReplayGaussians.of_domain(features, labels, is_shot, np.random.default_rng(0))
    memory = _remembered(teacher, earlier, replay, marks_of(images.take(~lessons.is_held_out)))
    unknown = _unknown_score(memory, lessons, images, earlier)
    model = Model(
        Predictor(classifier, unknown, earlier.predictor.temperature if earlier else 1), memory
    )
    held_out, accuracy = images.take(lessons.is_held_out), 0.0
    if held_out:
        own = classifier.probabilities(held_out.images)
        right = lessons.probabilities[lessons.is_held_out][np.arange(len(own)), own.argmax(axis=1)]
        right = right if shots_right is None else shots_right
        model = calibrated(model, own, 1 - (accuracy := float(right.mean())))
    return Student(model, held_out or None, trusts, accuracy)


def _remembered(
    teacher: Model, earlier: Model | None, replay: ReplayGaussians, marks: np.ndarray
) -> Memory:
    """It marks all images that it was trained on: agreeing with its teacher there is no proof."""
    if earlier:
        replay = earlier.memory.replay.updated(replay)
        marks = np.union1d(marks, earlier.memory.marks)
    return Memory(teacher.memory.prototypes, replay, marks=marks)


def _unknown_score(
    memory: Memory, lessons: Lessons, images: Domain, earlier: Model | None
) -> UnknownScore:
    unknown = UnknownScore.around(memory.replay.means, centred=False)
    typical = images.images[lessons.is_held_out & lessons.is_typical]
    if earlier and len(typical) < UNKNOWN.fewest_held_out:
        unknown = dataclasses.replace(unknown, threshold=earlier.predictor.unknown.threshold)
    else:
        unknown = unknown.calibrated(typical if len(typical) else images.images)
    rejects = [
        *images.images[lessons.is_junk],
        *(earlier.predictor.unknown.rejects if earlier else ()),
    ]
    return unknown.rejecting(np.array(rejects)) if rejects else unknown
