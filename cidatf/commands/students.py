"""Adds a student to a run's outcome, for `distill` and for every upgrade of a distilled model."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from cidatf.checks.compare import Evidence
from cidatf.checks.scores import predicted_names
from cidatf.checks.student import Exam, scarce_classes
from cidatf.commands.incumbents import large_incumbent
from cidatf.commands.job import Job
from cidatf.commands.shipping import Outcome
from cidatf.config.shared import ReadingConfig
from cidatf.data.domain import Domain
from cidatf.data.photos import is_marked
from cidatf.errors import some
from cidatf.features.preparation import Preparer
from cidatf.learn.student.head import Student
from cidatf.learn.student.lessons import Lessons
from cidatf.learn.student.teaching import next_student
from cidatf.learn.training.strategy import plainly
from cidatf.model.model import Model
from cidatf.recipes import STUDENT


def with_next_student(
    job: Job,
    config: ReadingConfig,
    outcome: Outcome,
    unlabeled: Sequence[Domain | None],
    shots: Sequence[Domain | None],
    rejects: Domain | None = None,
) -> Outcome:
    """The same outcome, unless the run goes on from a distilled model."""
    if not job.parent or not job.parent.folder.is_distilled:
        return outcome
    teacher, folder = outcome.candidate.model, job.parent.folder

    def work() -> Outcome:
        earlier = folder.with_range(teacher.space.preprocessing.pixel_range).served_model()
        lessons = Lessons.of(teacher, unlabeled, shots, rejects)
        student = next_student(earlier, teacher, lessons, config)
        labels = lessons.images.required_labels() if lessons else np.zeros(0)
        new = [n for n in scarce_classes(teacher, labels) if n not in earlier.class_names]
        doubts = [
            f"The student has seen fewer than {STUDENT.fewest_a_class} images of {some(new)}. "
            "Give a --target that holds more."
        ] * bool(new)
        found = outcome.evidence or Evidence()
        return with_student(
            config, outcome, teacher, student, found, doubts=doubts, earlier_student=earlier
        )

    return plainly(work)


def with_student(
    config: ReadingConfig,
    outcome: Outcome,
    teacher: Model,
    student: Student,
    labeled: Evidence,
    **more: Any,
) -> Outcome:
    """`labeled` holds the tests as they were prepared for the teacher. `more` is of the exam."""
    model, left_out = student.model, student.left_out
    if left_out:
        # A shot that the teacher has learnt comes back in its answers, however it is hidden.
        is_fair = ~is_marked(left_out[0], teacher.memory.marks)
        left_out = left_out[0].take(is_fair), left_out[1][is_fair]
    given = (labeled.test, *labeled.earlier)
    listed = (d and d.as_listed() for d in given)
    test, *earlier = Preparer(model.space, config)(*listed)
    evidence = Evidence(
        student.held_out, test=test, earlier=[*filter(None, earlier)], left_out=left_out
    )
    exam = Exam(
        model,
        large_incumbent(teacher, config),
        evidence,
        teacher_rejects=len(teacher.predictor.unknown.rejects) > 0,
        **more,
    )
    rows = {
        "teacher": _row(teacher, labeled.test) | {"agreement": 1.0},
        "student": _row(model, test) | {"held_out_images": len(student.held_out or ())},
    }
    if student.held_out:
        rows["student"]["agreement"] = _accuracy(model, student.held_out)
    return dataclasses.replace(
        outcome,
        candidate=dataclasses.replace(outcome.candidate, student=model),
        metrics=outcome.metrics | rows,
        images=student.held_out,
        exam=exam,
    )


def _row(model: Model, test: Domain | None) -> dict[str, float]:
    backbone = model.space.cached_backbone
    size = sum(array.nbytes for array in model.predictor.arrays().values())
    size += backbone.file.stat().st_size if backbone else 0
    return {"megabytes": size / 1e6} | ({"test": _accuracy(model, test)} if test else {})


def _accuracy(model: Model, labeled: Domain) -> float:
    return float(np.mean(predicted_names(model.classifier, labeled.images) == labeled.labels))
