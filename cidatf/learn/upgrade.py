"""A candidate for one new domain, with any new classes (CIDA)."""

import dataclasses
from collections.abc import Callable
from typing import Any

from cidatf.data.photos import short_marks
from cidatf.learn.adaptation.target import Target
from cidatf.learn.cida import paper, tuned
from cidatf.learn.cida.upgrade import Upgraded
from cidatf.learn.finishing import finished
from cidatf.learn.inputs.lesson import Lesson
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


def taught(
    parent: Model,
    target: Target,
    lesson: Lesson,
    method: UpgradeMethod,
    recipe: Recipe[Any],
    session: Session,
) -> tuple[Model, Findings]:
    result = method(parent, target, recipe, session)
    model, disputed = finished(
        result.model, parent, target, lesson.shots, session, result.left_out, doubt=result.doubt
    )
    if result.told is not None:
        model = model.with_marks(short_marks(result.told))
    if lesson.earlier and (typed := lesson.typed):
        model = model.with_marks(short_marks(typed.images))
    return model, Findings(result, disputed)
