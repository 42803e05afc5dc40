"""Compares a candidate with an incumbent: its parent, or the model in service."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from cidatf.checks.check import Check, Observations
from cidatf.checks.label_free import SURE
from cidatf.checks.labeled import lenient
from cidatf.checks.paired import Paired
from cidatf.checks.scores import predicted_names
from cidatf.checks.verdict import OF_ADAPTATION, Verdict, judge
from cidatf.data.augmentation import Augmentation
from cidatf.data.domain import Domain
from cidatf.data.groups import groups_of, one_of_each
from cidatf.data.names import JUNK
from cidatf.data.photos import distinct, is_among, is_marked
from cidatf.errors import some
from cidatf.learn.inputs.lesson import Lesson
from cidatf.model.model import Model
from cidatf.model.operating_point import Promise
from cidatf.model.predictor import Predictor
from cidatf.results import Predictions

_UNSTORED = (
    "Some earlier domains could not be checked on real images, as no example store holds them. "
    "Give labeled images of each as --source_test."
)


@dataclasses.dataclass(frozen=True)
class Decider:
    """A model that passes one class, by its own name for it, and stops the others."""

    promise: Promise
    ask: Callable[[Domain], Predictions]

    @classmethod
    def of(cls, model: Predictor, candidate: Model) -> "Decider | None":
        """For images that were prepared for the candidate."""
        if not model.point or not (promise := model.point.promise).good:
            return None
        if model.space == candidate.space:
            return cls(promise, model.classify_prepared)
        return cls(promise, lambda images: model.classify(images.as_listed()))


@dataclasses.dataclass(frozen=True)
class Incumbent:
    """The model to beat, with its classes named as the candidate names them.

    Attributes:
        answers: Its class names for images that were prepared for the candidate.
        marks: Of the images that it was trained on with their labels.
        model: Itself, if it takes the candidate's inputs and its classes are the first ones there.
        margin: The share of accuracy by which the candidate may be worse, as its student.
    """

    class_names: Sequence[str]
    answers: Callable[[Domain], np.ndarray]
    marks: np.ndarray
    model: Model | None = None
    margin: float = 0
    decider: Decider | None = None

    @classmethod
    def of(cls, parent: Model) -> "Incumbent":
        def answers(images: Domain) -> np.ndarray:
            return predicted_names(parent.classifier, images.images)

        return cls(parent.class_names, answers, parent.memory.marks, parent)


@dataclasses.dataclass(frozen=True)
class Evidence:
    """Images that were prepared for the candidate.

    Attributes:
        images: Unlabeled ones of the new domain, and the `augmentation` that keeps their classes.
        test, earlier: Labeled ones of the new domain, and of earlier ones.
        left_out: Shots, and the name that each got while its label was hidden.
        exams: The stored exam of each earlier domain. Its label is "" where it has none.
        has_whole_past: Whether the store has an exam of every domain that the model has learnt.
    """

    images: Domain | None = None
    augmentation: Augmentation = dataclasses.field(default_factory=lambda: Augmentation(()))
    test: Domain | None = None
    earlier: Sequence[Domain] = ()
    left_out: tuple[Domain, np.ndarray] | None = None
    exams: Mapping[str, Domain] = dataclasses.field(default_factory=dict)
    has_whole_past: bool = False

    def with_exams(self, lesson: Lesson) -> "Evidence":
        """Labels in the exams count as those of --test and --source_test do."""
        given = Domain.pooled([self.test, *self.earlier])
        labeled = {}
        for name, exam in lesson.exams.items():
            exam = exam.take(~np.isin(exam.required_labels(), ("", JUNK)))
            is_new = ~is_among(exam.images, given.images) if exam and given else slice(None)
            labeled[name] = exam.take(is_new)
        own = [labeled.pop(name, None) for name in lesson.domains]
        return dataclasses.replace(
            self,
            test=Domain.pooled([self.test, *own]),
            earlier=[*self.earlier, *filter(None, labeled.values())],
            exams={name: lesson.exams[name] for name in labeled if name in lesson.learnt},
            has_whole_past=lesson.has_whole_past,
        )


def unlearnt(images: Domain, candidate: Model, incumbent: Incumbent) -> Domain:
    """One image of each group, less those that either model was trained on with its label."""
    images = images.take(np.sort(distinct(images.images)[0]))
    images = images.take(~is_marked(images, np.union1d(candidate.memory.marks, incumbent.marks)))
    return images.take(one_of_each(groups_of(images)))


def paired(labeled: Domain | None, candidate: Model, incumbent: Incumbent) -> Paired | None:
    if not labeled or not (fair := unlearnt(labeled, candidate, incumbent)):
        return None
    after = predicted_names(candidate.classifier, fair.images)
    return Paired(fair.required_labels(), incumbent.answers(fair), after)


def lacking_classes(in_service: Sequence[str], own: Sequence[str]) -> list[str]:
    """The reason to hold a model that would take classes out of service, if it would."""
    if not (lacking := [name for name in in_service if name not in own]):
        return []
    return [
        f"It lacks {some(lacking)}, which the model in service knows. Go on from that model, "
        "and to drop a class, use `cidatf edit --retire`."
    ]


def compare(
    candidate: Model,
    incumbent: Incumbent,
    evidence: Evidence,
    place: str = "",
    checks: Sequence[Check] = OF_ADAPTATION,
) -> Verdict:
    """`place` starts each reason."""
    earlier = [each for d in evidence.earlier if (each := unlearnt(d, candidate, incumbent))]
    seen = Observations(
        candidate,
        incumbent.model,
        _sample(evidence.images, candidate),
        evidence.augmentation,
        paired(evidence.test, candidate, incumbent),
        _left_out(evidence, incumbent),
        Paired.pooled([paired(each, candidate, incumbent) for each in earlier]),
        np.concatenate([each.images for each in earlier]) if earlier else None,
        exams={name: _answers(e, candidate, incumbent) for name, e in evidence.exams.items()},
        has_whole_past=evidence.has_whole_past,
    )
    checks = [lenient(check, incumbent.margin) for check in checks]
    verdict = judge(
        checks, seen, place, lacking_classes(incumbent.class_names, candidate.class_names)
    )
    return verdict | {"notes": _unchecked(seen, incumbent)}


def _answers(exam: Domain, candidate: Model, incumbent: Incumbent) -> Paired:
    """Where an image has no label, the incumbent is taken to be right if it is sure."""
    if incumbent.model:
        is_sure = incumbent.model.classifier.probabilities(exam.images).max(axis=1) >= SURE
        exam = exam.take(is_sure | (exam.required_labels() != ""))
    if not exam:
        return Paired(*[np.zeros(0)] * 3)
    before, labels = incumbent.answers(exam), exam.required_labels()
    after = predicted_names(candidate.classifier, exam.images)
    return Paired(np.where(labels == "", before, labels), before, after)


def _sample(images: Domain | None, candidate: Model) -> np.ndarray | None:
    """Without those that it was taught to reject, whose classes mean nothing."""
    if not images:
        return None
    inputs = images.images[distinct(images.images)[0]]
    inputs = Observations.sample(inputs, len(candidate.class_names), np.random.default_rng(0))
    if len(candidate.predictor.unknown.rejects):
        inputs = inputs[candidate.predictor.judge(inputs)[1] < 1]
    return inputs if len(inputs) else None


def _left_out(evidence: Evidence, incumbent: Incumbent) -> Paired | None:
    if evidence.left_out is None:
        return None
    shots, given = evidence.left_out
    groups = groups_of(shots)
    # The rest of its group gives a hidden shot away.
    rows = ~is_marked(shots, incumbent.marks) & (np.bincount(groups)[groups] == 1)
    if not (fair := shots.take(rows)):
        return None
    return Paired(fair.required_labels(), incumbent.answers(fair), given[rows])


def _unchecked(seen: Observations, incumbent: Incumbent) -> list[str]:
    """Names what nothing could measure the forgetting of."""
    if seen.has_whole_past:
        return []
    names = incumbent.class_names
    replayed = seen.parent.replayable.with_spread().labels if seen.parent else ()
    measured = {
        *(names[label] for label in replayed),
        *(seen.earlier.truth if seen.earlier else ()),
    }
    if not (others := [name for name in names if name not in measured]):
        return [] if seen.earlier else [_UNSTORED]
    return [f"Forgetting could not be measured for {some(others)}; --source_test would show it."]
