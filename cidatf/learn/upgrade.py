"""A candidate for one new domain, with any new classes (CIDA)."""

import dataclasses
from collections.abc import Callable
from typing import Any

from cidatf.data.augmentation import in_colour
from cidatf.data.photos import short_marks
from cidatf.errors import some
from cidatf.learn.adaptation.target import Target
from cidatf.learn.candidate import Candidate
from cidatf.learn.cida import paper, tuned
from cidatf.learn.cida.upgrade import Upgraded
from cidatf.learn.finishing import finished
from cidatf.learn.good_parts import with_defects
from cidatf.learn.inputs.lesson import Lesson
from cidatf.learn.inputs.upgrade import UpgradeData
from cidatf.learn.training.stages import Session
from cidatf.model.model import Model
from cidatf.recipes import Recipe

UpgradeMethod = Callable[[Model, Target, Recipe[Any], Session], Upgraded]
CIDA: dict[str, UpgradeMethod] = {"tuned": tuned.upgrade, "paper": paper.upgrade}


@dataclasses.dataclass(frozen=True)
class Findings:
    """What an upgrade found out on its way.

    Attributes:
        disputed: The shots that look mislabeled.
    """

    result: Upgraded
    disputed: list[dict[str, str]]


def upgrade(
    parent: Model, data: UpgradeData, lesson: Lesson, method: UpgradeMethod, session: Session
) -> tuple[Candidate, Findings]:
    target = data.target(parent, lesson)
    session.monitor.say(_describe(target))
    if parent.classifier.architecture.knows_good_parts:
        model = with_defects(parent, data.class_names, lesson, session.rng("defects"))
        return Candidate(model.with_texts(data.texts), parent), Findings(Upgraded(model), [])
    if target.new_classes:
        session = dataclasses.replace(session, augment=in_colour(session.augment))
    model, result, disputed = taught(parent, target, lesson, method, data.recipe, session)
    return Candidate(model.with_texts(data.texts), parent), Findings(result, disputed)


def taught(
    parent: Model,
    target: Target,
    lesson: Lesson,
    method: UpgradeMethod,
    recipe: Recipe[Any],
    session: Session,
) -> tuple[Model, Upgraded, list[dict[str, str]]]:
    """The finished model, what the method returned, and the shots that look mislabeled."""
    result = method(parent, target, recipe, session)
    model, disputed = finished(
        result.model, parent, target, lesson.shots, session, result.left_out, doubt=result.doubt
    )
    if result.told is not None:
        model = model.with_marks(short_marks(result.told))
    if lesson.earlier and (typed := lesson.typed):
        model = model.with_marks(short_marks(typed.images))
    return model, result, disputed


def _describe(target: Target) -> str:
    images, shots = (
        len(rows) - len(target.described) for rows in (target.images, target.shot_rows)
    )
    new = f"new classes: {some(target.new_classes, 100)}" if target.new_classes else "no new class"
    return f"Target: {images:,} distinct images, {shots} of them shots; {new}."
