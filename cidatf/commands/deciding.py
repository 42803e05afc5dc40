"""Reads a promise from the flags, and keeps it for each new model."""

import dataclasses
from typing import Any

import numpy as np

from cidatf.checks.promises import Trial, point_for
from cidatf.commands.job import Job
from cidatf.config.shared import PromiseConfig, ReadingConfig
from cidatf.data import sheets
from cidatf.data.domain import Domain
from cidatf.data.groups import groups_of
from cidatf.data.names import JUNK, class_name
from cidatf.errors import InputError, warn
from cidatf.learn.candidate import Candidate
from cidatf.learn.good_parts import own_point
from cidatf.model.operating_point import OperatingPoint, Promise
from cidatf.model.predictor import Predictor
from cidatf.model.reading import require_classes
from cidatf.results import REVIEW
from cidatf.service.gate import owed_point

# An audit of one model draws evenly, but for rounding.
_MOST_UNEVEN = 1.5


def asked_for(
    config: PromiseConfig, class_names: list[str], earlier: dict[str, Any] | None
) -> Promise | None:
    """What the flags ask for. Unless they name a good class, it is that of the `earlier` point."""
    if not config.asks_for_point:
        return None
    good = class_name(config.good) if config.good else (earlier or {}).get("good")
    if good is None and config.recall:
        raise InputError("--recall needs --good, the class of the parts that may pass")
    if good is None and REVIEW in class_names:
        raise InputError(
            f"a class is named {REVIEW!r}, as a decision is: rename it by `cidatf edit`"
        )
    require_classes("good", [*filter(None, [good])], class_names, "the model")
    return Promise(good, config.recall, config.precision)


def require_fair(config: ReadingConfig, data: Any, test: Domain) -> None:
    """A promise holds only for images that are drawn as these were."""
    sheet = sheets.sheet_at("test", data, config.data_dir)
    if not sheet or sheets.is_check(sheet):
        return
    if strata := sheets.read_strata(sheet, test):
        weights = strata[1] / np.bincount(strata[0])
        if weights.max() <= _MOST_UNEVEN * weights.min():
            return
    raise InputError(
        f"{test.origin} is no even sample of its folder, so it can promise nothing: give labeled "
        "folders, or a sheet of `cidatf review --audit` without --against, filled in to its end"
    )


def trial_of(model: Predictor, prepared: Domain) -> Trial:
    prepared = prepared.take(prepared.required_labels() != JUNK)
    return Trial(model.classify_prepared(prepared), prepared.required_labels(), groups_of(prepared))


def with_point(job: Job, candidate: Candidate, test: Domain | None) -> Candidate:
    """Keeps its forebears' promise by these labels. Where they cannot, the gate will hold it."""
    if candidate.point:
        return candidate
    model = candidate.served
    lineage = job.ancestry.extended({"method": job.method, **candidate.facts})
    owed = owed_point(job.serving, lineage)
    promise = OperatingPoint.of(owed).promise if owed else None
    own = own_point(model.class_names[0])
    is_own = promise in (None, own.promise) and "changes" not in candidate.facts
    if model.classifier.architecture.knows_good_parts and is_own:
        return dataclasses.replace(candidate, point=own)
    if not promise or not test or not promise.is_whole:
        return candidate
    try:
        if isinstance(job.config, ReadingConfig):
            require_fair(job.config, getattr(job.config, "test", None), test)
        return dataclasses.replace(
            candidate, point=point_for(promise, trial_of(model.predictor, test))
        )
    except InputError as error:
        warn(f"no operating point could be set: {error}")
        return candidate
