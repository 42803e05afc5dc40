"""The checks of earlier domains that need no labels: on their exams, or on the replay memory."""

import numpy as np
from sklearn.metrics import pairwise_distances_argmin

from cidatf.checks.check import NAMED_CLASSES, Check, Finding, Observations, Unmeasured
from cidatf.checks.paired import Paired
from cidatf.learn.labeling.shift import novelty
from cidatf.model.profiles import flat
from cidatf.model.replay import ReplayGaussians
from cidatf.recipes import SAME_DOMAIN_NOVELTY

_SAMPLES_A_CLASS, _MOST_SAMPLES = 200, 20_000
# So many real images speak for the part of a class that they fall in.
_FEWEST_WITNESSES = 5


def _unwitnessed(seen: Observations, replay: ReplayGaussians) -> ReplayGaussians:
    """Less the Gaussians that real images can judge, which may well be correcting them."""
    witnesses = [] if seen.earlier_inputs is None else [flat(seen.earlier_inputs)]
    if seen.images is not None:
        points = flat(seen.images)
        if novelty(points, flat(replay.means)) < SAME_DOMAIN_NOVELTY:
            witnesses.append(points)
    if not witnesses:
        return replay
    nearest = pairwise_distances_argmin(np.concatenate(witnesses), flat(replay.means))
    return replay.take(np.bincount(nearest, minlength=len(replay)) < _FEWEST_WITNESSES)


def replayed_changes(seen: Observations) -> dict[str, float] | Unmeasured | None:
    """Each class's change in accuracy on samples of the incumbent's memory."""
    if seen.has_whole_past:
        return None
    if seen.parent is None or not len(replay := seen.parent.replayable.with_spread()):
        advice = "no memory of earlier domains serves, so give labeled images as --source_test"
        return None if seen.earlier else Unmeasured(advice)
    if not len(replay := _unwitnessed(seen, replay)):
        return None
    classes = np.unique(replay.labels)
    count = min(_SAMPLES_A_CLASS * len(classes), _MOST_SAMPLES)
    samples, labels = replay.sample(count, np.random.default_rng(0))
    before, after = (m.classifier.labels(samples) == labels for m in (seen.parent, seen.model))
    gains, names = after.astype(int) - before, seen.parent.class_names
    return {names[c]: float(gains[labels == c].mean()) for c in np.unique(labels)}


def _memory(seen: Observations) -> Finding | Unmeasured | None:
    if not isinstance(changes := seen.measured(replayed_changes), dict):
        return changes
    losing = sorted((name for name in changes if changes[name] < 0), key=changes.__getitem__)
    return Finding(float(np.mean([*changes.values()])), tuple(losing[:NAMED_CLASSES]))


def _forgotten(seen: Observations) -> Finding | None:
    changes = seen.measured(replayed_changes)
    if seen.has_whole_past and (exams := Paired.pooled([*seen.exams.values()])):
        changes = {str(name): _change(exams.gains[exams.truth == name]) for name in {*exams.truth}}
    if not isinstance(changes, dict):
        return None
    name = min(changes, key=changes.__getitem__)
    return Finding(changes[name], (name,))


def _change(gains: np.ndarray) -> float:
    """With some unchanged images added, so that a handful cannot sink it."""
    return float(gains.sum() / (len(gains) + _FEWEST_WITNESSES))


def _exams(seen: Observations) -> Finding | None:
    changes = {name: _change(e.gains) for name, e in seen.exams.items()}
    if not changes:
        return None
    name = min(changes, key=changes.__getitem__)
    return Finding(changes[name], (name,))


_KEEP = "Add images of these classes to the run, or show with --source_test that they are kept"
FORGETTING = (
    Check(
        "exams",
        "Answers lost or changed on the exam of the earlier domain that loses most",
        _exams,
        -0.15,
        None,
        "It answers an earlier domain otherwise",
        "If it is gone, use `cidatf edit --retire_domain` and run anew; else check the new labels",
        subject="past",
    ),
    Check(
        "memory",
        "Change in accuracy on the replay memory of earlier domains",
        _memory,
        -0.05,
        None,
        "It has forgotten some of the earlier domains",
        _KEEP,
        subject="past",
    ),
    Check(
        "forgotten",
        "The same, for the class that loses most",
        _forgotten,
        -0.3,
        None,
        "It has forgotten much of a class",
        _KEEP,
        subject="past",
    ),
)
