"""`distill`: a small, fast student that answers in a model's place."""

import dataclasses

from cidatf import recipes
from cidatf.checks.compare import Evidence
from cidatf.checks.student import scarce_classes, unseen_domains
from cidatf.checks.verdict import Verdict, stated
from cidatf.commands.job import Job
from cidatf.commands.opening import Opened, open_model
from cidatf.commands.shipping import Outcome, closing_lines, ship
from cidatf.commands.source import image_counts
from cidatf.commands.students import with_student
from cidatf.config.learning import DistillConfig
from cidatf.data.domain import Domain
from cidatf.errors import InputError, some
from cidatf.learn.distill import as_teacher
from cidatf.learn.inputs.distill import DistillData, suit_student
from cidatf.learn.inputs.lesson import Lesson
from cidatf.learn.student.lessons import Lessons
from cidatf.learn.student.teaching import first_student
from cidatf.learn.training.strategy import plainly
from cidatf.model.lineage import key_of, steps_of_teacher
from cidatf.model.model import Model
from cidatf.results import Run
from cidatf.service.formats.runtimes import images_a_second

_TIMED_IMAGES = {"teacher": 8, "student": 64}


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
    held_out = int(lessons.is_held_out.sum())
    job.say(f"Images: {len(lessons.images):,} distinct ones, {held_out:,} of them held out.")
    student = first_student(data.student, teacher, lessons, config, job.session)

    def conclude() -> Outcome:
        verdict, against = _standing_of_teacher(job, parent)
        metrics = {"method": "distill", "seed": config.seed, "classes": list(teacher.class_names)}
        labeled = Evidence(test=data.test, earlier=[*filter(None, [data.source_test])])
        gaps = _gaps(teacher, lessons, [*unlabeled, *filter(None, [data.shots])])
        outcome = Outcome(candidate, verdict, metrics, against)
        outcome = with_student(config, outcome, teacher, student, labeled, gaps=gaps)
        for role, model in (("teacher", teacher), ("student", student.model)):
            outcome.metrics[role]["images_a_second"] = _speed(
                model, lessons.images.take(slice(_TIMED_IMAGES[role]))
            )
        outcome.metrics["student"]["tuned"] = student.is_tuned
        return outcome

    return plainly(conclude)


def _standing_of_teacher(job: Job, parent: Opened) -> tuple[Verdict, str]:
    """Distilling mends nothing. Returns the teacher's verdict, and the model that it is against."""
    steps, served = steps_of_teacher(job.ancestry.runs), job.in_service()
    key, last = key_of(steps), steps[-1]
    rival = served and key_of(steps_of_teacher(served.steps))
    if served and rival == key:
        return stated("ok"), served.key
    is_against = served and last.get("against") in (served.key, rival)
    against = served.key if served and is_against and key not in job.serving.rolled_back() else key
    # An upgrade of a distilled model may have been held for its student alone.
    own = last.get("teacher") or last
    is_sound = own["verdict"] == "ok" or (own["verdict"] == "doubtful" and not served)
    if parent.is_cleared or job.serving.has_had(key) or (is_sound and not own.get("held")):
        return stated("ok"), against
    reason = f"Its teacher is not cleared for service, and its verdict is {own['verdict']!r}."
    level = "failed" if own["verdict"] == "failed" else "doubtful"
    return stated(level, reason) | {"forgets": own.get("forgets", [])}, against


def _gaps(teacher: Model, lessons: Lessons, images: list[Domain]) -> list[str]:
    gaps, fewest = [], recipes.STUDENT.fewest_a_class
    if scarce := scarce_classes(teacher, lessons.images.required_labels()):
        gaps.append(
            f"The student has seen too little of {some(scarce, 30)}. Add {fewest} images or more "
            "of each to --images, or retire the class by `cidatf edit`, and distill that."
        )
    if unseen := unseen_domains(teacher, images):
        gaps.append(
            f"The student has seen too little of its teacher's {'; '.join(unseen)}. Add a folder "
            "of such images to --images, or show with --source_test that it does well on them."
        )
    return gaps


def _speed(model: Model, images: Domain) -> float:
    """As `predict` has it, from the files."""
    return images_a_second(lambda: model.predictor.classify(images), len(images))
