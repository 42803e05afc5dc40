"""Makes any stored model comparable with a candidate, whatever its network and its classes."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from cidatf.checks.compare import Decider, Incumbent
from cidatf.commands.opening import has_model_copy, open_version
from cidatf.commands.predict import classify
from cidatf.config.shared import ReadingConfig
from cidatf.data.domain import Domain, objects
from cidatf.model.folder import ModelFolder
from cidatf.model.lineage import Lineage, renamed
from cidatf.model.model import Model
from cidatf.model.operating_point import OperatingPoint
from cidatf.model.predictor import Predictor
from cidatf.results import Predictions
from cidatf.service.folder import Version
from cidatf.service.formats.exported import classify_by_export

Edits = Sequence[Mapping[str, str | None]]


def served_incumbent(version: Version, candidate: Model, lineage: Lineage) -> Incumbent:
    """`lineage` is the candidate's, whose edits the incumbent's classes get too."""
    edits, span = lineage.edits_since(version.steps), candidate.space.preprocessing.pixel_range
    if not has_model_copy(version):
        ask = functools.partial(classify_by_export, version, span=span)
        return _by_pictures(ask, version.class_names, edits, np.zeros(0, np.uint64))
    folder = open_version(version).with_range(span)
    model = folder.served_model()
    incumbent = _stored(folder, model, candidate, edits)
    return dataclasses.replace(incumbent, decider=Decider.of(model.predictor, candidate))


def _stored(folder: ModelFolder, model: Model, candidate: Model, edits: Edits) -> Incumbent:
    if model.space == candidate.space:
        return _alike(model, candidate, edits)
    incumbent = _by_pictures(model.predictor.classify, model.class_names, edits, model.memory.marks)
    if folder.architecture.space != candidate.space:
        return incumbent
    # Labels judge a student by its own answers, and the other checks by its teacher's.
    return dataclasses.replace(incumbent, model=_alike(folder.model(), candidate, edits).model)


def _alike(model: Model, candidate: Model, edits: Edits) -> Incumbent:
    """For a model that takes the candidate's inputs."""
    if len({renamed(name, edits) for name in model.class_names} - {None}) > 1:
        model = (
            model.regrouped({name: renamed(name, edits) for name in model.class_names})
            if edits
            else model
        )
    is_first = candidate.class_names[: len(model.class_names)] == model.class_names
    return dataclasses.replace(Incumbent.of(model), model=model if is_first else None)


def parent_incumbent(folder: ModelFolder) -> Incumbent:
    """The one that a model's folder keeps, which has no memory."""
    parent: Predictor = folder.predictor("parent")
    incumbent = _by_pictures(parent.classify, parent.class_names, (), folder.marks)
    if not (point := folder.lineage.parents_point):
        return incumbent
    decider = Decider.of(parent.deciding(OperatingPoint.of(point)), folder.served_model())
    return dataclasses.replace(incumbent, decider=decider)


def large_incumbent(model: Model, config: ReadingConfig) -> Incumbent:
    """A student's teacher, whose features of the run's images are in the cache."""

    def answers(images: Domain) -> Predictions:
        return classify(model.predictor, images, config)[1]

    return _by_pictures(answers, model.class_names, (), model.memory.marks)


def with_margin(incumbent: Incumbent, lineage: Lineage, served: Version | None) -> Incumbent:
    """A student has its margin against a large model. Against students, losses would add up."""
    is_student = served is not None and "teacher" in served.record
    return dataclasses.replace(incumbent, margin=0 if is_student else lineage.margin)


def _by_pictures(
    ask: Callable[[Domain], Predictions], names: Sequence[str], edits: Edits, marks: np.ndarray
) -> Incumbent:
    """For a model that must prepare the images in its own way."""

    def answers(images: Domain) -> np.ndarray:
        labels = ask(images.as_listed()).labels
        return objects([renamed(label, edits) or "" for label in labels])

    kept = dict.fromkeys(filter(None, (renamed(name, edits) for name in names)))
    return Incumbent(list(kept), answers, marks)
