"""The evaluation job: a model's accuracy with its interval, beside its parent's or another's."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from cidatf.checks.estimates import Sample, ranking
from cidatf.checks.scores import by_class, calibration_error, predicted_names
from cidatf.commands.predict import classify
from cidatf.config import EvaluateConfig, is_path
from cidatf.data import sheets
from cidatf.data.domain import Domain
from cidatf.data.location import locate
from cidatf.data.names import JUNK, check_spellings
from cidatf.data.photos import short_marks
from cidatf.errors import some, warn
from cidatf.features.preparation import Preparer
from cidatf.model import reading
from cidatf.model.folder import ModelFolder
from cidatf.reports.evaluation import evaluation_text
from cidatf.storage.atomic import write_json


def run_evaluate(config: EvaluateConfig) -> dict[str, Any]:
    model = reading.open_folder(config.model, config.pixel_range)
    other = config.against and reading.open_folder(config.against, config.pixel_range, "against")
    names = model.architecture.class_names
    test = reading.read(config, "test", config.test, model.architecture, labeled=True)
    check_spellings(
        [*names, *(other.architecture.class_names if other else ()), *test.class_names()]
    )
    test.only(names)
    test, predictions = classify(model.predictor(), test, config)
    sample, folder_size = _sample(config, test)
    predicted, truth = np.array(predictions.labels, object), test.required_labels()
    known, right = test.positions(names) >= 0, predicted == truth
    scores: dict[str, Any] = {
        "images": int(known.sum()),
        "images_of_other_classes": int((~known).sum()),
        "model": by_class(predicted[known], truth[known], names, sample.take(known)),
        "parent": _parent_scores(model, test.take(known), sample.take(known), config),
        "calibration_error": calibration_error(
            predictions.confidences[known], right[known], sample.weights[known]
        ),
        "false_alarms": sample.take(known).share(predictions.is_unknown[known]).value,
        "others_flagged": None if known.all() else float(predictions.is_unknown[~known].mean()),
        "shots_among_images": _shots_among(test, [model, other] if other else [model], config),
        "audit": None,
        "against": None,
    }
    real = truth != JUNK
    if folder_size:
        whole = sample.take(real).share(right[real])
        scores["audit"] = {
            "images": folder_size,
            "accuracy": whole.value,
            "interval": whole.interval,
        }
    if other:
        theirs = np.array(classify(other.predictor(), test, config)[1].labels, object) == truth
        either = known | (test.positions(other.architecture.class_names) >= 0)
        rows = real if folder_size else either
        scores["against"] = {"model": os.fspath(config.against or "")}
        scores["against"] |= _compared(sample.take(rows), right[rows], theirs[rows])
    if config.output:
        write_json(Path(config.output), scores)
    if not config.quiet:
        print(evaluation_text(scores))
    return scores


def _sample(config: EvaluateConfig, test: Domain) -> tuple[Sample, int | None]:
    """How the images were drawn and, for an audit, from how many."""
    file = Path(locate("test", config.test, config.data_dir).name if is_path(config.test) else "")
    if file.is_file() and sheets.is_sheet(file):
        if strata := sheets.read_strata(file, test):
            return Sample.stratified(*strata), int(strata[1].sum())
        warn(
            f"{test.origin} was picked to teach a model, and is no fair sample of its folder; "
            "`cidatf review --audit` draws one"
        )
    return Sample.plain(len(test)), None


def _parent_scores(model: ModelFolder, test: Domain, sample: Sample, config: EvaluateConfig) -> Any:
    if not model.has("parent"):
        return None
    parent = model.predictor("parent").classifier
    chunks = Preparer(model.architecture.space, config).chunks(test)
    predicted = np.concatenate([predicted_names(parent, chunk) for chunk in chunks])
    return by_class(predicted, test.required_labels(), model.architecture.class_names, sample)


def _compared(sample: Sample, ours: np.ndarray, theirs: np.ndarray) -> dict[str, Any]:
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


def _shots_among(test: Domain, models: list[ModelFolder], config: EvaluateConfig) -> list[str]:
    """Warns of the images that a model was given with their labels."""
    is_shot = np.zeros(len(test), bool)
    for model in models:
        if len(marks := model.marks):
            chunks = Preparer(model.architecture.space, config).chunks(test)
            prepared = np.concatenate([short_marks(chunk) for chunk in chunks])
            is_shot |= np.isin(prepared, marks) | np.isin(short_marks(test.images), marks)
    if len(found := test.ids[is_shot]):
        warn(
            f"{len(found):,} of the {len(test):,} test images served as shots, so the scores "
            f"flatter the model that was trained on them: {some(found, 3)}"
        )
    return found.tolist()
