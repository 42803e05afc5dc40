"""Accuracy against true labels."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from cidatf.networks.classifier import Classifier


def predicted_names(classifier: Classifier, images: np.ndarray) -> np.ndarray:
    return np.array(classifier.class_names, object)[classifier.probabilities(images).argmax(axis=1)]


def accuracies(
    predicted: np.ndarray, truth: np.ndarray, classes: Sequence[str], new_classes: Collection[str]
) -> dict[str, Any]:
    """Accuracy on all classes (ALL), the new ones (PRIV) and the others, by class name.

    Each is given per image, and as the mean over classes; None where there is no image.
    """
    right = predicted == truth
    present = [name for name in classes if (truth == name).any()]
    by_class = {name: float(right[truth == name].mean()) for name in present}
    groups = {
        "all": present,
        "shared": [name for name in present if name not in new_classes],
        "private": [name for name in present if name in new_classes],
    }
    scores: dict[str, Any] = {}
    for group, names in groups.items():
        scores[group] = float(right[np.isin(truth, names)].mean()) if names else None
        scores[f"{group}_class_mean"] = (
            float(np.mean([by_class[n] for n in names])) if names else None
        )
    return scores | {"by_class": by_class}


def by_class(predicted: np.ndarray, truth: np.ndarray, classes: Sequence[str]) -> dict[str, Any]:
    """Accuracy, and each class's precision and recall; None where there is nothing to divide."""

    def share(rows: np.ndarray) -> float | None:
        return float((predicted == truth)[rows].mean()) if rows.any() else None

    rows = {
        name: {
            "images": int((truth == name).sum()),
            "precision": share(predicted == name),
            "recall": share(truth == name),
        }
        for name in classes
    }
    return {"accuracy": float((predicted == truth).mean()), "classes": rows}


def calibration_error(confidences: np.ndarray, right: np.ndarray) -> float:
    """The mean gap between confidence and accuracy, over ten bins of equal width (ECE)."""
    bins = np.minimum((10 * confidences).astype(int), 9)
    return float(np.abs(np.bincount(bins, confidences - right)).sum() / len(right))
