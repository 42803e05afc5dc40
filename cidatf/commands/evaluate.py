"""`evaluate`: a model's accuracy with its interval, beside its parent's or another's."""

import dataclasses
import os
from pathlib import Path
from typing import Any

import numpy as np

from cidatf.checks.estimates import Answers, Sample, ranking
from cidatf.checks.promises import CannotPromise, Trial, point_for
from cidatf.checks.scores import by_class, calibration_error, predicted_names
from cidatf.commands.deciding import asked_for, is_fair, require_fair
from cidatf.commands.domains import note_answers
from cidatf.commands.keeper import Keeper
from cidatf.commands.opening import open_to_look
from cidatf.commands.predict import classify
from cidatf.config.options import require
from cidatf.config.using import EvaluateConfig
from cidatf.data import sheets
from cidatf.data.domain import Domain, named_groups
from cidatf.data.groups import groups_of
from cidatf.data.names import JUNK, check_spellings
from cidatf.data.photos import is_marked
from cidatf.errors import InputError, warn
from cidatf.features.preparation import (
    Faults,
    Preparer,
    fault_lines,
    faults_of,
    readable,
    report_faults,
)
from cidatf.model import reading
from cidatf.model.folder import ModelFolder
from cidatf.model.operating_point import OperatingPoint, Promise
from cidatf.recipes import COPIES
from cidatf.reports.commands import command, place_of
from cidatf.reports.evaluation import evaluation_text
from cidatf.reports.trade import TITLE, point_scores, trade, trade_page, trade_text
from cidatf.storage.atomic import write_json, write_text
from cidatf.storage.ownership import bears, is_taken, refuse_foreign


def run_evaluate(config: EvaluateConfig) -> dict[str, Any]:
    opened = open_to_look(config.model, config.pixel_range)
    model = opened.folder
    other = config.against and open_to_look(config.against, config.pixel_range, "against").folder
    names = model.architecture.class_names
    test = reading.read(config, "test", config.test, model.architecture, labeled=True)
    check_spellings(
        [*names, *(other.architecture.class_names if other else ()), *test.class_names()]
    )
    promise = asked_for(
        config, [*names], next((s["point"] for s in model.lineage.points_since([])), None)
    )
    if promise:
        reading.require_classes(
            "good", [*filter(None, [promise.good])], test.class_names(), test.origin
        )
    require(not other or len(names) > 1, "--against compares classes, and this model has one")
    if config.plot:
        require(bool(promise or model.point), "--plot needs --good or --precision")
        page = Path(config.plot)
        refuse_foreign([page] * (is_taken(page) and not bears(page, TITLE)), "plot")
    is_even = is_fair(config, config.test, test)
    if promise or config.plot or len(names) == 1:
        require_fair(config, config.test, test)
    test.only(names)
    answers, folder_size = _drawn(config, test)
    listed, faults = test, faults_of(test.images, model.architecture.preprocessing.pixel_range)
    fair, learnt = _unlearnt(_readable(test, faults), [model, other] if other else [model], config)
    answers = answers.take(np.isin(test.ids, fair.ids))
    predictor = model.served_predictor()
    test, predictions = classify(predictor, fair, config)
    with (keeper := Keeper.of_model(config, opened)).aside(test):
        keeper.keep_judging(test, config.domain)
        note_answers(keeper, model.lineage.key, lambda: predictor)
    groups = (groups_of if len(test) <= COPIES.most_tested else named_groups)(test)
    answers = answers.clustered(groups)
    sample = answers.labeled
    predicted, truth = np.array(predictions.labels, object), test.required_labels()
    known, right = test.positions(names) >= 0, predicted == truth
    scores: dict[str, Any] = {
        "images": int(known.sum()),
        "images_of_other_classes": int((~known).sum()),
        "model": by_class(predicted[known], truth[known], names, sample.take(known))
        | {"interval": answers.take(known).share(right[known]).interval},
        "parent": _parent_scores(model, test.take(known), sample.take(known), config),
        "calibration_error": calibration_error(
            predictions.confidences[known], right[known], sample.weights[known]
        ),
        "false_alarms": sample.take(known).share(predictions.is_unknown[known]).value,
        "others_flagged": None if known.all() else float(predictions.is_unknown[~known].mean()),
        "shots_among_images": learnt,
        "audit": None,
        "against": None,
    }
    real = truth != JUNK
    if folder_size:
        whole = answers.take(real).share(right[real])
        scores["audit"] = {
            "images": folder_size,
            "blanks": answers.blanks,
            "accuracy": whole.value,
            "interval": whole.interval,
        }
    if other:
        theirs = (
            np.array(classify(other.served_predictor(), test, config)[1].labels, object) == truth
        )
        either = known | (test.positions(other.architecture.class_names) >= 0)
        rows = real if folder_size else either
        scores["against"] = {"model": os.fspath(config.against or "")}
        scores["against"] |= _compared(answers.take(rows), right[rows], theirs[rows])
    if promise or (model.point and is_even):
        trial = Trial.of(model.architecture, predictions, truth, groups).take(real)
        scores |= _trade(trial, promise, model.point)
    if config.output:
        write_json(Path(config.output), scores)
    if config.plot:
        write_text(Path(config.plot), trade_page(scores))
    if not config.quiet:
        parts = [evaluation_text(scores)] * (len(names) > 1)
        parts += [trade_text(scores)] if "trade" in scores else []
        print(*parts, sep="\n\n")
        if promise and scores["point"]:
            print(f"Next     {_edit_command(config, promise)}")
        elif keeper.has_store:
            print(f"Next     {command('inspect', model=config.model)}")
    if faults:
        report_faults(faults, [listed], config.skip_bad_images, has_gone_on=True)
    return scores


def _readable(test: Domain, faults: Faults) -> Domain:
    if not (rest := readable(test, faults)):
        raise InputError(f"{test.origin} has no readable image:{fault_lines(faults)}")
    return rest


def _trade(trial: Trial, promise: Promise | None, point: OperatingPoint | None) -> dict[str, Any]:
    """At the point that keeps the promise or, where none is asked for, at the model's own."""
    found: dict[str, Any] = {"point": None, "shortfall": None, "labels_needed": 0}
    try:
        point = point_for(promise, trial) if promise else point
        assert point is not None
        promise, found["point"] = point.promise, point_scores(point, trial)
    except CannotPromise as error:
        point, found["shortfall"], found["labels_needed"] = None, str(error), error.needed
    assert promise is not None
    return found | {"trade": trade(trial, promise, point)}


def _edit_command(config: EvaluateConfig, promise: Promise) -> str:
    flags = {name: value and str(value) for name, value in dataclasses.asdict(promise).items()}
    test = place_of(config.test, config.data_dir, "LABELED_IMAGES")
    return command("edit", model=config.model, test=test, **flags, output_dir="NEW_RUN")


def _drawn(config: EvaluateConfig, test: Domain) -> tuple[Answers, int | None]:
    """How the images were drawn and, for an audit, from how many."""
    sheet = sheets.sheet_at("test", config.test, config.data_dir)
    if sheet and not sheets.is_check(sheet):
        if strata := sheets.read_strata(sheet, test):
            return Answers.stratified(*strata), int(strata[1].sum())
        if sheets.read_disputes(sheet, test):
            raise InputError(
                f"{test.origin} holds only images on which two models differ, and says nothing of "
                "accuracy. It is for `cidatf promote`; `cidatf review --audit` draws a fair sample"
            )
        warn(
            f"{test.origin} was picked to teach a model, and is no fair sample of its folder; "
            "`cidatf review --audit` draws one"
        )
    return Answers.plain(len(test)), None


def _parent_scores(model: ModelFolder, test: Domain, sample: Sample, config: EvaluateConfig) -> Any:
    if not model.has("parent"):
        return None
    parent = model.predictor("parent").classifier
    chunks = Preparer(model.architecture.space, config).chunks(test)
    predicted = np.concatenate([predicted_names(parent, chunk) for chunk in chunks])
    return by_class(predicted, test.required_labels(), model.architecture.class_names, sample)


def _compared(sample: Answers, ours: np.ndarray, theirs: np.ndarray) -> dict[str, Any]:
    own, other, gain = sample.share(ours), sample.share(theirs), sample.difference(ours, theirs)
    return {
        "images": len(ours),
        "verdict": ranking(gain),
        "difference": gain.value,
        "difference_interval": gain.interval,
        "own_accuracy": own.value,
        "own_interval": own.interval,
        "accuracy": other.value,
        "interval": other.interval,
    }


def _unlearnt(
    test: Domain, models: list[ModelFolder], config: EvaluateConfig
) -> tuple[Domain, list[str]]:
    """The images that no model was given with their labels, and the ids of those."""
    is_learnt = np.zeros(len(test), bool)
    for model in (model for model in models if len(model.marks)):
        preparer = Preparer(model.architecture.space, config)
        preparer.admit(test)
        parts = [is_marked(part, model.marks) for part in preparer.parts(test)]
        is_learnt |= np.concatenate(parts)
    fair, learnt = reading.without_learnt(test, is_learnt)
    if not fair or not (fair.positions(models[0].architecture.class_names) >= 0).any():
        raise InputError(
            f"{test.origin}: every image that could be scored was trained on with its label; "
            "give other images, or draw some with `cidatf review --audit`"
        )
    return fair, learnt
