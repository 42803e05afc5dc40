"""The evaluation job: a model's precision and recall by class, beside its parent's."""

from pathlib import Path
from typing import Any

import numpy as np

from cidatf.checks.scores import by_class, calibration_error, predicted_names
from cidatf.config import EvaluateConfig
from cidatf.data.domain import Domain
from cidatf.data.names import check_spellings
from cidatf.storage.atomic import write_json
from cidatf.storage.model_folder import ModelFolder
from cidatf.workflows import inputs
from cidatf.workflows.predict import classify
from cidatf.workflows.preparation import Preparer


def run_evaluate(config: EvaluateConfig) -> dict[str, Any]:
    model = inputs.open_folder(config.model, config.pixel_range)
    names = model.architecture.class_names
    test = inputs.read(config, "test", config.test, model.architecture, labeled=True)
    check_spellings([*names, *test.class_names()])
    test.only(names)
    test, predictions = classify(model.model(), test, config)
    known = test.positions(names) >= 0
    truth = test.required_labels()[known]
    scores: dict[str, Any] = {
        "images": int(known.sum()),
        "images_of_other_classes": int((~known).sum()),
        "model": by_class(np.array(predictions.labels, object)[known], truth, names),
        "parent": _parent_scores(model, test.take(known), config),
        "calibration_error": calibration_error(
            predictions.confidences[known], np.array(predictions.labels, object)[known] == truth
        ),
        "false_alarms": float(predictions.is_unknown[known].mean()),
        "others_flagged": None if known.all() else float(predictions.is_unknown[~known].mean()),
    }
    if config.output:
        write_json(Path(config.output), scores)
    if not config.quiet:
        print(_table(scores))
    return scores


def _parent_scores(model: ModelFolder, test: Domain, config: EvaluateConfig) -> Any:
    if (parent := model.parent_classifier()) is None:
        return None
    chunks = Preparer(model.architecture.space, config).chunks(test)
    predicted = np.concatenate([predicted_names(parent, chunk) for chunk in chunks])
    return by_class(predicted, test.required_labels(), model.architecture.class_names)


def _table(scores: dict[str, Any]) -> str:
    def cell(value: float | None) -> str:
        return f"{'-':>11}" if value is None else f"{value:11.1%}"

    models = [scores[name] for name in ("model", "parent") if scores[name]]
    classes = scores["model"]["classes"]
    width = max(map(len, [*classes, "accuracy"]))
    lines = [
        " " * (width + 8)
        + "".join(f"{n:>22}" for n in ("this model", "its parent")[: len(models)]),
        f"{'class':<{width}}{'images':>8}" + f"{'precision':>11}{'recall':>11}" * len(models),
    ]
    for name, own in classes.items():
        cells = (cell(m["classes"][name][kind]) for m in models for kind in ("precision", "recall"))
        lines.append(f"{name:<{width}}{own['images']:8,}" + "".join(cells))
    accuracies = "".join(" " * 11 + cell(model["accuracy"]) for model in models)
    lines += [f"{'accuracy':<{width}}{scores['images']:8,}{accuracies}", ""]
    lines.append(f"Confidence is off by {scores['calibration_error']:.1%} on average.")
    lines.append(f"Flagged as unknown: {scores['false_alarms']:.1%} of these images.")
    if others := scores["images_of_other_classes"]:
        flagged = scores["others_flagged"]
        lines.append(f"Not scored: {others:,} images of other classes, {flagged:.1%} flagged.")
    return "\n".join(lines)
