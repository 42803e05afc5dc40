"""The model that a candidate is compared with: the one in service, or its last cleared ancestor."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from cidatf.commands.opening import Opened, has_model_copy, open_version
from cidatf.errors import InputError
from cidatf.model.folder import ModelFolder
from cidatf.model.lineage import Step, key_of
from cidatf.model.operating_point import OperatingPoint
from cidatf.results import HELD, Predictions
from cidatf.service.folder import Version
from cidatf.storage.atomic import relative

if TYPE_CHECKING:
    from cidatf.config.shared import ReadingConfig
    from cidatf.data.domain import Domain
    from cidatf.data.ranges import PixelRange
    from cidatf.features.spaces import InputSpace
    from cidatf.model.model import Model
    from cidatf.model.predictor import Predictor
    from cidatf.model.replay import ReplayGaussians


@dataclasses.dataclass(frozen=True)
class Side:
    """One of two models that are compared, as it would be served.

    Attributes:
        marks: Of the images that it has learnt with their labels.
        replay: Its memory of earlier domains, as inputs of its own, if it has one.
    """

    predictor: Predictor | Version
    marks: np.ndarray
    replay: ReplayGaussians | None = None

    @classmethod
    def of(cls, model: Model) -> Side:
        return cls(model.predictor, model.memory.marks, model.replayable.with_spread())

    @property
    def space(self) -> InputSpace | None:
        return None if isinstance(self.predictor, Version) else self.predictor.space

    def answers(self, images: Domain, space: InputSpace, config: ReadingConfig) -> Predictions:
        """For images that were prepared for this `space`."""
        from cidatf.commands.predict import classify
        from cidatf.service.formats.exported import classify_by_export

        if isinstance(self.predictor, Version):
            span = space.preprocessing.pixel_range
            return classify_by_export(self.predictor, images.as_listed(), span)
        if self.space == space:
            return self.predictor.classify_prepared(images)
        return classify(self.predictor, images.as_listed(), config)[1]


@dataclasses.dataclass(frozen=True)
class Rival:
    """It is loaded only when an image needs its answer.

    Attributes:
        steps: Of its lineage.
        folder, is_parent: The model folder that holds it, and whether it is the parent there.
        is_cleared: If not, no ancestor of the candidate has passed the gate.
    """

    key: str
    steps: Sequence[Step]
    class_names: Sequence[str]
    point: Step | None
    is_student: bool
    load: Callable[[], Side]
    folder: Path | None = None
    is_parent: bool = False
    is_cleared: bool = True

    @classmethod
    def of_folder(cls, model: ModelFolder) -> Rival:
        lineage, names = model.lineage, model.class_names
        load = functools.cache(lambda: Side.of(model.served_model()))
        point = lineage.last.get("point")
        return cls(lineage.key, lineage.runs, names, point, model.is_distilled, load, model.path)

    @classmethod
    def of_version(cls, version: Version, span: PixelRange | None) -> Rival:
        if has_model_copy(version):
            return cls.of_folder(open_version(version).with_range(span))
        side, steps = Side(version, np.zeros(0, np.uint64)), version.steps
        point, is_student = steps[-1].get("point") if steps else None, "teacher" in version.record
        return cls(version.key, steps, version.class_names, point, is_student, lambda: side)

    @classmethod
    def of_parent(cls, model: ModelFolder) -> Rival:
        """The large model that a run began with. Its folder keeps no memory of that."""
        steps, point = model.lineage.runs[:-1], model.lineage.parents_point
        own = OperatingPoint.of(point) if point else None
        load = functools.cache(lambda: Side(model.predictor("parent").deciding(own), model.marks))
        names = model.manifest["parent"]["class_names"]
        return cls(key_of(steps), steps, names, point, False, load, model.path, True)

    @classmethod
    def of_first_model(cls, model: Model) -> Rival:
        """For a run that trained a first model and went on from it."""
        return cls(key_of([]), [], model.class_names, None, False, lambda: Side.of(model))

    def whereabouts(self, run: Path) -> dict[str, Any]:
        """For the step of the run that it was compared with."""
        if self.folder is None:
            return {"against": self.key}
        place = {"folder": relative(self.folder, run), "is_parent": self.is_parent}
        return {"against": self.key, "rival": place | {"is_cleared": self.is_cleared}}


def is_sound(model: Opened) -> bool:
    """Whether it has passed the gate, or would enter an empty folder, and was not rolled back."""
    step, key = model.folder.lineage.last, model.folder.lineage.key
    if (home := model.home) and key in home.rolled_back():
        return False
    if model.is_cleared or (home and home.has_had(key)):
        return True
    is_held = step.get("held") or model.service.get("status") == HELD
    return step["verdict"] != "failed" and not is_held and step.get("passed", True)


def rival_of_child(parent: Opened) -> Rival:
    """Where nothing is in service."""
    if not (is_cleared := is_sound(parent)) and (ancestor := earlier_rival(parent)):
        return ancestor
    return dataclasses.replace(Rival.of_folder(parent.folder), is_cleared=is_cleared)


def earlier_rival(model: Opened) -> Rival | None:
    """The model in service where it was held, or else the one that its run compared it with."""
    folder, step = model.folder, model.folder.lineage.last
    span = folder.pixel_range
    if model.home and (served := model.home.in_service()) and served.key != folder.lineage.key:
        return Rival.of_version(served, span)
    run = model.first_run if "rival" in step else None
    if run and (rival := _stored_rival(run / step["rival"]["folder"], step, span)):
        return rival
    if not folder.has("parent"):
        return None
    parent = Rival.of_parent(folder)
    is_cleared = step.get("against") in (None, parent.key)
    return dataclasses.replace(parent, is_cleared=is_cleared and _was_cleared(step))


def _was_cleared(step: Mapping[str, Any]) -> bool:
    return step.get("rival", {}).get("is_cleared", True)


def _stored_rival(path: Path, step: Mapping[str, Any], span: PixelRange | None) -> Rival | None:
    try:
        folder = ModelFolder(path, path).with_range(span)
        rival = Rival.of_parent(folder) if step["rival"]["is_parent"] else Rival.of_folder(folder)
    except InputError:
        return None
    is_same = rival.key == step["against"]
    return dataclasses.replace(rival, is_cleared=_was_cleared(step)) if is_same else None
