"""Reads a promise from the flags, and keeps it for each new model."""

import dataclasses
from typing import Any

import numpy as np

from cidatf.checks.promises import Trial, point_for
from cidatf.commands.comparison import Shown
from cidatf.commands.job import Job
from cidatf.config.shared import PromiseConfig, ReadingConfig
from cidatf.data import sheets
from cidatf.data.domain import Domain
from cidatf.data.groups import groups_of
from cidatf.data.names import JUNK, class_name
from cidatf.data.photos import is_marked
from cidatf.errors import InputError, warn
from cidatf.features.preparation import Preparer
from cidatf.learn.candidate import Candidate
from cidatf.learn.learners import learner_of
from cidatf.model import reading
from cidatf.model.operating_point import OperatingPoint, Promise
from cidatf.model.predictor import Predictor
from cidatf.model.reading import require_classes
from cidatf.results import REVIEW
from cidatf.service.requirements import due_point


def asked_for(
    config: PromiseConfig, class_names: list[str], earlier: dict[str, Any] | None
) -> Promise | None:
    """What the flags ask for. Unless they name a good class, they add to the `earlier` point."""
    if not config.asks_for_point:
        return None
    kept = earlier if earlier and earlier["good"] and not config.good else {}
    good = class_name(config.good) if config.good else kept.get("good")
    if good is None and config.recall:
        raise InputError("--recall needs --good, the class of the parts that may pass")
    if good is None and REVIEW in class_names:
        raise InputError(
            f"a class is named {REVIEW!r}, as a decision is: rename it by `cidatf edit`"
        )
    require_classes("good", [*filter(None, [good])], class_names, "the model")
    return Promise(
        good, config.recall or kept.get("recall"), config.precision or kept.get("precision")
    )


def is_fair(config: ReadingConfig, data: Any, test: Domain) -> bool:
    sheet = sheets.sheet_at("test", data, config.data_dir)
    if not sheet or sheets.is_check(sheet):
        return True
    if not (strata := sheets.read_strata(sheet, test)):
        return False
    weights = strata[1] / np.bincount(strata[0])
    return bool(weights.max() <= sheets.MOST_UNEVEN * weights.min())


def require_fair(config: ReadingConfig, data: Any, test: Domain) -> None:
    """A promise holds only for images that are drawn as these were."""
    if not is_fair(config, data, test):
        raise InputError(
            f"{test.origin} is no even sample of its folder, so it can promise nothing: give "
            "labeled folders, or a sheet of `cidatf review --audit` without --against, filled in "
            "to its end"
        )


def trial_of(model: Predictor, prepared: Domain) -> Trial:
    prepared = prepared.take(prepared.required_labels() != JUNK)
    return Trial.of(
        model.classifier.architecture,
        model.classify_prepared(prepared),
        prepared.required_labels(),
        groups_of(prepared),
    )


def with_point(job: Job, candidate: Candidate) -> tuple[Candidate, Shown | None]:
    """Keeps the promise that is due, by the run's test. Where it cannot, the gate will hold it.

    Returns that test too, unless no model here decides.
    """
    model = candidate.served
    due = due_point(job.serving, job.ancestry.extended({"method": job.method, **candidate.facts}))
    promise = OperatingPoint.of(due).promise if due else None
    own = learner_of(model.classifier.architecture).own_point(model)
    if own and promise in (None, own.promise):
        candidate, promise = dataclasses.replace(candidate, point=own), None
    test = None
    try:
        test = _whole_test(job, candidate) if promise or candidate.point else None
        if promise and promise.is_whole and test:
            point = point_for(promise, trial_of(model.predictor, test))
            candidate = dataclasses.replace(candidate, point=point)
    except InputError as error:
        warn(f"the test cannot speak for its decisions: {error}")
    if test is None:
        return candidate, None
    return candidate, Shown(test, job.keeper.new_name, True, model.space, sets_point=bool(promise))


def _whole_test(job: Job, candidate: Candidate) -> Domain | None:
    """Of the newest domain, with the classes that the model lacks. Those must not pass either."""
    config, model = job.config, candidate.served
    data = [getattr(config, "test", None), *getattr(config, "tests", ())][-1]
    if data is None:
        return None
    listed = reading.read(config, "test", data, model.classifier.architecture, labeled=True)
    require_fair(config, data, listed)
    (test,) = Preparer(model.space, config)(listed)
    marks = np.union1d(model.memory.marks, candidate.model.memory.marks)
    return test and (test.take(~is_marked(test, marks)) or None)
