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
