"""`evaluate`: a model's accuracy with its interval, beside its parent's or another's."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from cidatf.checks.estimates import Answers, Sample, ranking
from cidatf.checks.scores import by_class, calibration_error, predicted_names
from cidatf.commands.opening import open_to_look
from cidatf.commands.predict import classify
from cidatf.config.using import EvaluateConfig
from cidatf.data import sheets
from cidatf.data.domain import Domain
from cidatf.data.names import JUNK, check_spellings
from cidatf.data.photos import is_marked
from cidatf.errors import InputError, warn
from cidatf.features.preparation import Preparer
from cidatf.model import reading
from cidatf.model.folder import ModelFolder
from cidatf.reports.evaluation import evaluation_text
from cidatf.storage.atomic import write_json


def run_evaluate(config: EvaluateConfig) -> dict[str, Any]:
    model = open_to_look(config.model, config.pixel_range)
    other = config.against and open_to_look(config.against, config.pixel_range, "against")
    names = model.architecture.class_names
    test = reading.read(config, "test", config.test, model.architecture, labeled=True)
    check_spellings(
        [*names, *(other.architecture.class_names if other else ()), *test.class_names()]
    )
    test.only(names)
    answers, folder_size = _drawn(config, test)
    fair, learnt = _unlearnt(test, [model, other] if other else [model], config)
    answers = answers.take(np.isin(test.ids, fair.ids))
    test, predictions = classify(model.served_predictor(), fair, config)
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
    if config.output:
        write_json(Path(config.output), scores)
    if not config.quiet:
        print(evaluation_text(scores))
    return scores


def _drawn(config: EvaluateConfig, test: Domain) -> tuple[Answers, int | None]:
    """How the images were drawn and, for an audit, from how many."""
    if sheet := sheets.sheet_at("test", config.test, config.data_dir):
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
    """The readable images that no model was given with their labels, and the ids of those."""
    preparer = Preparer(models[0].architecture.space, config)
    (readable,) = preparer.admit(test)
    assert readable is not None
    is_learnt = np.zeros(len(readable), bool)
    for model in (model for model in models if len(model.marks)):
        preparer = Preparer(model.architecture.space, config)
        parts = [is_marked(part, model.marks) for part in preparer.parts(readable)]
        is_learnt |= np.concatenate(parts)
    fair, learnt = reading.without_learnt(readable, is_learnt)
    if not fair or not (fair.positions(models[0].architecture.class_names) >= 0).any():
        raise InputError(
            f"{test.origin}: every image that could be scored was trained on with its label; "
            "give other images, or draw some with `cidatf review --audit`"
        )
    return fair, learnt
