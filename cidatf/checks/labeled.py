"""The checks that have true labels. They outrank the others."""

import numpy as np

from cidatf.checks.check import Check, Finding, Observations, Unmeasured
from cidatf.checks.estimates import CLEAR

_TOLERATED_LOSS = -0.02
# Labels speak for a domain if their classes hold this share of its images, by either model.
_COVERED = 0.8


def _source(seen: Observations) -> Finding | Unmeasured:
    if seen.held_out is None or (accuracy := seen.held_out_accuracy) is None:
        return Unmeasured("the source is too small to hold images out; give 6 or more a class")
    images, labels = seen.held_out
    chance = 1 / len(seen.model.class_names)
    misread = seen.most_of(labels[seen.model.classifier.labels(images) != labels])
    return Finding((accuracy - chance) / (1 - chance), misread)


def _change(
    seen: Observations, truth: np.ndarray, before: np.ndarray, after: np.ndarray, is_new: bool
) -> Finding:
    """In accuracy. Only the images on which just one model is right bear on its margin."""
    gains = (after == truth).astype(float) - (before == truth)
    margin = CLEAR * float(np.abs(gains).sum() + 1) ** 0.5 / len(truth)
    return Finding(
        float(gains.mean()), seen.most_of(truth, -gains), margin, is_new and _covers(seen, truth)
    )


def _covers(seen: Observations, truth: np.ndarray) -> bool:
    """Labels of the new classes alone would always show a gain."""
    if seen.images is None:
        return bool(np.isin(np.arange(len(seen.model.class_names)), truth).mean() >= _COVERED)
    given = seen.labels, seen.before[0].argmax(axis=1)
    return all(np.isin(labels, truth).mean() >= _COVERED for labels in given)


def _test(seen: Observations) -> Finding | None:
    if seen.test is None:
        return None
    images, truth = seen.test
    before, after = (model.classifier.labels(images) for model in (seen.parent, seen.model))
    return _change(seen, truth, before, after, is_new=True)


def _earlier(seen: Observations) -> Finding | None:
    if not seen.earlier_tests:
        return None
    images, truth = map(np.concatenate, zip(*seen.earlier_tests, strict=True))
    before, after = (model.classifier.labels(images) for model in (seen.parent, seen.model))
    return _change(seen, truth, before, after, is_new=False)


def _left_out(seen: Observations) -> Finding | None:
    if seen.left_out is None:
        return None
    (images, truth), after = seen.left_out
    return _change(seen, truth, seen.parent.classifier.labels(images), after, is_new=True)


_GIVE_LABELS = "Keep the parent in service, or give more shots of these classes"
SOURCE = Check(
    "source",
    "Accuracy on held-out source images, where 0 is chance",
    _source,
    0.7,
    0.2,
    "The model reads its own source badly",
    "Check the labels of these classes, or give more images of them",
    uses_labels=True,
)
TEST = Check(
    "test",
    "Change in accuracy on the new domain's test images",
    _test,
    _TOLERATED_LOSS,
    _TOLERATED_LOSS,
    "The parent does better on the test images",
    _GIVE_LABELS,
    uses_labels=True,
)
EARLIER = Check(
    "earlier",
    "Change in accuracy on labeled images of earlier domains",
    _earlier,
    _TOLERATED_LOSS,
    _TOLERATED_LOSS,
    "The parent does better on earlier domains",
    "Check that no shot of a new class shows one of these, and add images of them to the target",
    uses_labels=True,
)
LEFT_OUT = Check(
    "left_out",
    "Change in accuracy on shots whose labels were hidden in turn",
    _left_out,
    _TOLERATED_LOSS,
    _TOLERATED_LOSS,
    "The parent does better on shots that were left out",
    _GIVE_LABELS,
    uses_labels=True,
)
