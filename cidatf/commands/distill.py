"""`distill`: a small, fast student that answers in a model's place."""

import dataclasses

import numpy as np

from cidatf import recipes
from cidatf.checks.tally import most_share
from cidatf.checks.verdict import stated
from cidatf.commands.comparison import tests_shown
from cidatf.commands.job import Job
from cidatf.commands.opening import Opened, open_model
from cidatf.commands.shipping import Outcome, closing_lines, ship
from cidatf.commands.source import image_counts
from cidatf.commands.students import with_student
from cidatf.config.learning import DistillConfig
from cidatf.data.domain import Domain
from cidatf.errors import InputError
from cidatf.features.cluster import plainly
from cidatf.learn.distill import as_teacher
from cidatf.learn.inputs.distill import DistillData, suit_student
from cidatf.learn.inputs.lesson import Lesson
from cidatf.learn.student.lessons import Lessons
from cidatf.learn.student.teaching import first_student
from cidatf.model.model import Model
from cidatf.results import Run
from cidatf.service.formats.runtimes import images_a_second

_TIMED_IMAGES = {"teacher": 8, "student": 64}
_MOST_FACTOR = 1000


def run_distill(config: DistillConfig) -> Run:
    parent = open_model(config.model, config.pixel_range).as_parent(config.force)
    data = DistillData.read(config, parent.folder)
    recipe = recipes.tuned(parent.folder.architecture.space.pretrained)
    job = Job.of(config, "distill", recipe, parent, data.domains)
    run = ship(job, lambda: _distill(config, job, parent, data))
    job.say("\n".join(["", *closing_lines(job, run)]))
    return run


def _distill(config: DistillConfig, job: Job, parent: Opened, data: DistillData) -> Outcome:
    counts = image_counts(parent.folder, images=data.unlabeled, shots=data.shots)
    facts = {
        "images": counts,
        "margin": config.margin,
        "recipe_values": dataclasses.asdict(recipes.STUDENT),
    }
    candidate = plainly(lambda: as_teacher(parent.folder, data, facts))
    teacher = candidate.parent
    assert teacher is not None
    given = Lesson(None, data.shots, data.rejects)
    lesson = job.keeper.lesson(given, teacher.class_names, (), job.folder.name)
    # The teacher learns nothing here.
    job.keeper.learnt.clear()
    job.keeper.keep_judging(data.test, None)
    job.keeper.keep_earlier(data.source_test)
    unlabeled = [*filter(None, map(lesson.without_exams, data.unlabeled))]
    if lesson.earlier and lesson.earlier.images and suit_student(teacher.space, data.unlabeled):
        unlabeled.append(lesson.earlier.images.without_labels())
    lessons = plainly(lambda: Lessons.of(teacher, unlabeled, [lesson.typed], lesson.rejects))
    assert lessons is not None
    if (
        not lessons.is_held_out.any()
        or len(lessons.images.take(lessons.is_taught).class_names()) < 2
    ):
        raise InputError(
            "--images: the teacher must find two classes or more among them, and some must have "
            "no label in --shots, to check the student on"
        )
    if len(teacher.predictor.unknown.rejects) and not lessons.is_junk.any():
        raise InputError("--images: add some of the junk that the teacher was taught to reject")
    held_out = int(lessons.is_held_out.sum())
    job.say(f"Images: {len(lessons.images):,} distinct ones, {held_out:,} of them held out.")
    student = first_student(data.student, teacher, lessons, config, job.session)

    def conclude() -> Outcome:
        metrics = {"method": "distill", "seed": config.seed, "classes": list(teacher.class_names)}
        shown = tests_shown(job.keeper, data.test, [data.source_test])
        outcome = Outcome(candidate, stated("ok"), metrics, shown)
        outcome = with_student(job, outcome, teacher, student, [*unlabeled, data.shots])
        for role, model in (("teacher", teacher), ("student", student.model)):
            outcome.metrics[role]["images_a_second"] = _speed(
                model, lessons.images.take(slice(_TIMED_IMAGES[role]))
            )
        own = outcome.metrics["student"]
        own["tuned"] = student.is_tuned
        given = len(lessons.images), held_out, 1 - own["agreement"], config.margin / 100
        own["images_needed"] = images_needed(*given)
        return outcome

    return plainly(conclude)


def images_needed(images: int, held_out: int, differing: float, margin: float) -> int | None:
    """About how many more would let it in with no labels. None if no likely number would."""
    for factor in np.geomspace(1, _MOST_FACTOR, 49):
        checked = round(factor * held_out)
        count = round(differing * factor**-recipes.STUDENT.learning_power * checked)
        if most_share(count, checked) <= margin:
            return int(float(f"{(factor - 1) * images:.2g}"))
    return None


def _speed(model: Model, images: Domain) -> float:
    """As `predict` has it, from the files."""
    return images_a_second(lambda: model.predictor.classify(images), len(images))
