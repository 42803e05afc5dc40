"""A candidate for one new domain, with any new classes (CIDA)."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from cidatf.data.augmentation import in_colour
from cidatf.data.domain import Domain, objects
from cidatf.data.photos import rows_in, short_marks
from cidatf.errors import some
from cidatf.learn.adaptation.target import Target
from cidatf.learn.candidate import Candidate
from cidatf.learn.cida import paper, tuned
from cidatf.learn.cida.upgrade import Upgraded
from cidatf.learn.finishing import finished
from cidatf.learn.good_parts import with_defects
from cidatf.learn.inputs.lesson import Lesson
from cidatf.learn.inputs.upgrade import UpgradeData
from cidatf.learn.labeling.evidence import ABSTAINS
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
        left_out: Some shots, and the name that each got while its label was hidden.
    """

    result: Upgraded
    disputed: list[dict[str, str]]
    left_out: tuple[Domain, np.ndarray] | None


def upgrade(
    parent: Model, data: UpgradeData, lesson: Lesson, method: UpgradeMethod, session: Session
) -> tuple[Candidate, Findings]:
    target = data.target(parent, lesson)
    session.monitor.say(_describe(target))
    if parent.classifier.architecture.knows_good_parts:
        model = with_defects(parent, data.class_names, lesson, session.rng("defects"))
        return Candidate(model.with_texts(data.texts), parent), Findings(Upgraded(model), [], None)
    if target.new_classes:
        session = dataclasses.replace(session, augment=in_colour(session.augment))
    model, result, disputed = taught(parent, target, lesson, method, data.recipe, session)
    findings = Findings(result, disputed, _left_out(result, target, lesson.shots, data.class_names))
    return Candidate(model.with_texts(data.texts), parent), findings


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


def _left_out(
    result: Upgraded, target: Target, shots: Domain | None, class_names: tuple[str, ...]
) -> tuple[Domain, np.ndarray] | None:
    if result.left_out is None or shots is None:
        return None
    # A shot that was taken for junk got no class, though the model will give it one.
    picks, given = (values[result.left_out[1] != ABSTAINS] for values in result.left_out)
    if not len(picks):
        return None
    rows = rows_in(shots.images, target.images[target.shot_rows[picks]])
    return shots.take(rows), objects(class_names)[given]
