"""The checks that have true labels. They outrank the others."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from cidatf.checks.check import NAMED_CLASSES, Check, Finding, Observations, Unmeasured
from cidatf.checks.estimates import CLEAR
from cidatf.checks.paired import Paired
from cidatf.recipes import PROMOTION

_TOLERATED_LOSS = -0.02


def _source(seen: Observations) -> Finding | Unmeasured:
    if seen.held_out is None or not len(seen.held_out[1]):
        return Unmeasured("the source is too small to hold images out; give 6 or more a class")
    images, labels = seen.held_out
    right, chance = seen.model.classifier.labels(images) == labels, 1 / len(seen.model.class_names)
    return Finding((float(right.mean()) - chance) / (1 - chance), seen.most_of(labels[~right]))


def change(paired: Paired | None) -> Finding | None:
    """In accuracy. Only the images on which just one model is right bear on its margin."""
    if not paired:
        return None
    margin = CLEAR * float(np.abs(paired.gains).sum() + 1) ** 0.5 / len(paired)
    losing = tuple(str(name) for name, _ in paired.net_losses().most_common(NAMED_CLASSES))
    return Finding(float(paired.gains.mean()), losing, margin)


def _covers(seen: Observations, truth: np.ndarray) -> bool:
    """Labels of the new classes alone would always show a gain."""
    is_labeled = np.isin(seen.model.class_names, truth.astype(str))
    if seen.images is None or seen.parent is None:
        return bool(is_labeled.mean() >= PROMOTION.covered_share)
    given = seen.labels, seen.before[0].argmax(axis=1)
    return all(is_labeled[labels].mean() >= PROMOTION.covered_share for labels in given)


def _labels(seen: Observations) -> Finding | None:
    """All labels of the new domain as one comparison, so that a few cannot outweigh many."""
    pooled = Paired.pooled([seen.test, seen.left_out])
    if not pooled or not (found := change(pooled)):
        return None
    return dataclasses.replace(found, is_representative=_covers(seen, pooled.truth))


def lenient(check: Check, margin: float) -> Check:
    """A check of accuracy on labels that allows a student's margin. Any other stays as it is."""
    is_meant = margin and check in (LABELS, EARLIER)
    return dataclasses.replace(check, doubtful=-margin, failed=-margin) if is_meant else check


def rules_out_loss(paired: Paired | None, class_names: Sequence[str], margin: float = 0) -> bool:
    """Whether these labels are enough, and of all classes, to overrule a loss seen before."""
    if not paired or not (found := change(paired)):
        return False
    has_all = set(class_names) <= set(paired.truth)
    return lenient(EARLIER, margin).vouches(dataclasses.replace(found, is_representative=has_all))


def _lost_class(seen: Observations) -> Finding | None:
    """Wins on a new class can hide the loss of an old one."""
    if not (pooled := Paired.pooled([seen.test, seen.left_out])):
        return None
    lost = tuple(map(str, pooled.lost_classes({})))
    return Finding(-len(lost), lost)


_GIVE_LABELS = "Give more shots of these classes"
SOURCE = Check(
    "source",
    "Accuracy on held-out source images, where 0 is chance",
    _source,
    0.7,
    0.2,
    "The model reads its own source badly",
    "Check the labels of these classes, or give more images of them",
    subject="labels",
)
LABELS = Check(
    "labels",
    "Change in accuracy on all labels of the new domain",
    _labels,
    _TOLERATED_LOSS,
    _TOLERATED_LOSS,
    "The other model does better on the labeled images",
    _GIVE_LABELS,
    subject="labels",
)
# They show where the labels came from, and decide nothing by themselves.
TEST, LEFT_OUT = (
    dataclasses.replace(LABELS, name=name, title=title, measure=measure, doubtful=-1, failed=None)
    for name, title, measure in (
        ("test", "The same, on the test images alone", lambda seen: change(seen.test)),
        ("left_out", "The same, on shots hidden in turn", lambda seen: change(seen.left_out)),
    )
)
LOST_CLASS = Check(
    "lost_classes",
    "Less 1 for each class that clearly loses most of its right answers",
    _lost_class,
    0,
    None,
    "The labels show a class lost",
    "Check that no shot of a new class shows it, and give more shots of it",
    subject="labels",
)
EARLIER: Check[Observations] = Check(
    "earlier",
    "Change in accuracy on labeled images of earlier domains",
    lambda seen: change(seen.earlier),
    _TOLERATED_LOSS,
    _TOLERATED_LOSS,
    "The other model does better on earlier domains",
    "Check that no shot of a new class shows one of these, and add images of them to the target",
    subject="past",
)
