"""Adds a student to a run's outcome, for `distill` and for every upgrade of a distilled model."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from cidatf.checks.scores import predicted_names
from cidatf.commands.comparison import Shown
from cidatf.commands.job import Job
from cidatf.commands.shipping import Outcome
from cidatf.data.domain import Domain
from cidatf.features.cluster import plainly
from cidatf.features.preparation import Preparer
from cidatf.learn.student.head import Student
from cidatf.learn.student.lessons import Lessons
from cidatf.learn.student.teaching import next_student
from cidatf.model.model import Model
from cidatf.model.profiles import UNNAMED_RUN, flat
from cidatf.recipes import STUDENT


def with_next_student(
    job: Job,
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
        student = next_student(earlier, teacher, lessons, job.config)
        return with_student(job, outcome, teacher, student, [*unlabeled, *shots])

    return plainly(work)


def with_student(
    job: Job, outcome: Outcome, teacher: Model, student: Student, taught: Sequence[Domain | None]
) -> Outcome:
    """Of the unlabeled images, only those that the student was not `taught` can judge it."""
    model, held_out = student.model, student.held_out
    shown = [each for each in outcome.shown if each.images.labels is not None]
    test = Domain.pooled([each.images for each in shown if each.is_new])
    (own_test,) = Preparer(model.space, job.config)(test and test.as_listed())
    rows = {
        "teacher": _row(teacher, test) | {"agreement": 1.0},
        "student": _row(model, own_test) | {"held_out_images": len(held_out or ())},
    }
    if held_out:
        rows["student"]["agreement"] = _accuracy(model, held_out)
        shown.insert(0, Shown(held_out.without_labels(), job.keeper.new_name, space=model.space))
    return dataclasses.replace(
        outcome,
        candidate=dataclasses.replace(outcome.candidate, student=model),
        metrics=outcome.metrics | rows,
        shown=shown,
        unseen=_unseen_domains(teacher, [*filter(None, taught)]),
    )


def _unseen_domains(teacher: Model, images: Sequence[Domain]) -> list[str]:
    """Names those of the teacher's of which these prepared images hold too few."""
    profiles, unseen = teacher.memory.profiles, []
    points = [flat(teacher.classifier.embed(each.images)) for each in images]
    for number, profile in enumerate(profiles, start=1):
        # Other domains reach into the rim of a domain, so only its inner half counts.
        inner = sum(np.sum(profile.distances_of(p) <= np.median(profile.distances)) for p in points)
        needed = STUDENT.fewest_a_class * np.count_nonzero(profile.counts)
        if 2 * inner < min(needed, profile.counts.sum() / 2):
            run = "" if profile.run == UNNAMED_RUN else f", from the run {profile.run}"
            unseen.append(f"domain {number} of its teacher{run}")
    return unseen


def _row(model: Model, test: Domain | None) -> dict[str, float]:
    backbone = model.space.cached_backbone
    size = sum(array.nbytes for array in model.predictor.arrays().values())
    size += backbone.file.stat().st_size if backbone else 0
    return {"megabytes": size / 1e6} | ({"test": _accuracy(model, test)} if test else {})


def _accuracy(model: Model, labeled: Domain) -> float:
    return float(np.mean(predicted_names(model.classifier, labeled.images) == labeled.labels))
