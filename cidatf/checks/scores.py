"""Accuracy against true labels."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from sklearn.metrics import precision_recall_fscore_support

from cidatf.checks.estimates import Sample
from cidatf.model.classifier import Classifier


def predicted_names(classifier: Classifier, images: np.ndarray) -> np.ndarray:
    return np.array(classifier.class_names, object)[classifier.labels(images)]


def accuracies(
    predicted: np.ndarray, truth: np.ndarray, classes: Sequence[str], new_classes: Collection[str]
) -> dict[str, Any]:
    """Accuracy on all classes (ALL), the new ones (PRIV) and the others, by class name.

    Each is given per image, and as the mean over classes; None where there is no image.
    """
    right, scored = predicted == truth, by_class(predicted, truth, classes)["classes"]
    recalls = {name: each["recall"] for name, each in scored.items() if each["images"]}
    present = list(recalls)
    groups = {
        "all": present,
        "shared": [name for name in present if name not in new_classes],
        "private": [name for name in present if name in new_classes],
    }
    scores: dict[str, Any] = {}
    for group, names in groups.items():
        scores[group] = float(right[np.isin(truth, names)].mean()) if names else None
        scores[f"{group}_class_mean"] = (
            float(np.mean([recalls[n] for n in names])) if names else None
        )
    return scores | {"by_class": recalls}


def intervals(
    predicted: np.ndarray, truth: np.ndarray, new_classes: Collection[str], things: np.ndarray
) -> dict[str, Any]:
    """The 90% interval of each of the `accuracies`, and the count of images behind it.

    `things` numbers the groups of images.
    """
    right, is_new = predicted == truth, np.isin(truth, list(new_classes))
    found, counts = {}, {}
    for group, rows in {"all": is_new | True, "shared": ~is_new, "private": is_new}.items():
        if count := int(rows.sum()):
            samples = {
                group: Sample.plain(count),
                f"{group}_class_mean": Sample.by_class(truth[rows]),
            }
            for name, sample in samples.items():
                found[name] = sample.clustered(things[rows]).share(right[rows]).interval
                counts[name] = count
    return {"intervals": found, "counts": counts}


def by_class(
    predicted: np.ndarray, truth: np.ndarray, classes: Sequence[str], sample: Sample | None = None
) -> dict[str, Any]:
    """Accuracy, and each class's precision and recall; None where there is nothing to divide."""
    sample, right = sample or Sample.plain(len(truth)), predicted == truth
    precisions, recalls, *_ = precision_recall_fscore_support(
        truth, predicted, labels=list(classes), sample_weight=sample.weights, zero_division=np.nan
    )
    whole, rows, intervals = sample.share(right), {}, {}
    for name, precision, recall in zip(classes, precisions, recalls, strict=True):
        kinds = {"precision": (precision, predicted == name), "recall": (recall, truth == name)}
        rows[name] = {"images": int(np.sum(truth == name))} | {
            kind: float(value) if its.any() else None for kind, (value, its) in kinds.items()
        }
        intervals[name] = {
            kind: sample.take(its).share(right[its]).interval if its.any() else None
            for kind, (_, its) in kinds.items()
        }
    return {
        "accuracy": whole.value,
        "interval": whole.interval,
        "classes": rows,
        "class_intervals": intervals,
    }


def calibration_error(
    confidences: np.ndarray, right: np.ndarray, weights: np.ndarray | None = None
) -> float:
    """The mean gap between confidence and accuracy, over ten bins of equal width (ECE)."""
    bins = np.minimum((10 * confidences).astype(int), 9)
    weights = np.ones(len(right)) if weights is None else weights
    return float(np.abs(np.bincount(bins, weights * (confidences - right))).sum() / weights.sum())
