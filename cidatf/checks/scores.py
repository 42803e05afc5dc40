"""Accuracy against true labels."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from sklearn.metrics import precision_recall_fscore_support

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


def by_class(predicted: np.ndarray, truth: np.ndarray, classes: Sequence[str]) -> dict[str, Any]:
    """Accuracy, and each class's precision and recall; None where there is nothing to divide."""
    precisions, recalls, _, counts = precision_recall_fscore_support(
        truth, predicted, labels=list(classes), zero_division=np.nan
    )
    shares = [
        [None if np.isnan(v) else float(v) for v in pair]
        for pair in zip(precisions, recalls, strict=True)
    ]
    rows = {
        name: {"images": int(count), "precision": precision, "recall": recall}
        for name, count, (precision, recall) in zip(classes, counts, shares, strict=True)
    }
    return {"accuracy": float((predicted == truth).mean()), "classes": rows}


def calibration_error(confidences: np.ndarray, right: np.ndarray) -> float:
    """The mean gap between confidence and accuracy, over ten bins of equal width (ECE)."""
    bins = np.minimum((10 * confidences).astype(int), 9)
    return float(np.abs(np.bincount(bins, confidences - right)).sum() / len(right))
