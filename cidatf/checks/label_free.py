"""The checks of an adaptation that need no label. benchmarks/verdict.py measures them."""

import dataclasses
import functools
from collections.abc import Callable

import numpy as np

from cidatf.checks.check import Check, Finding, Unmeasured, heaviest
from cidatf.checks.verdict import Verdict, advice
from cidatf.data.photos import distinct
from cidatf.features.forward import apply
from cidatf.learn.inputs.lesson import Lesson
from cidatf.learn.labeling.graph import unit
from cidatf.model.model import Model

_SAMPLE, _SAMPLE_A_CLASS = 2000, 20
_FEWEST_A_CLASS = 4
_SURE = 0.7
# Of a class's mean pixels to any in the memory, in either polarity.
_CHANCE_LIKENESS = 0.12
# Images that are added to both sides of a ratio, so that a handful cannot sink it.
_BENEFIT_OF_DOUBT = 5


@dataclasses.dataclass(frozen=True)
class Observations:
    """A model, its parent, and a sample of the new domain. What checks share is computed once."""

    model: Model
    incumbent: Model
    images: np.ndarray

    @functools.cached_property
    def labels(self) -> np.ndarray:
        return self.model.classifier.labels(self.images)

    @functools.cached_property
    def before(self) -> tuple[np.ndarray, np.ndarray]:
        """The parent's probabilities and unknown scores."""
        return self.incumbent.predictor.judge(self.images)

    def most_of(self, labels: np.ndarray, weights: np.ndarray | None = None) -> tuple[str, ...]:
        return heaviest(self.model.class_names, labels, weights)


Measure = Callable[[Observations, np.ndarray], Finding | Unmeasured | None]


def advice_on_adaptation(model: Model, parent: Model, lesson: Lesson, place: str = "") -> Verdict:
    """It leaves out the images that the model was taught to reject, whose classes mean nothing."""
    target, shots = lesson.unlabeled, lesson.shots
    images = target.images[distinct(target.images)[0]] if target else model.space.empty()
    most = max(_SAMPLE, _SAMPLE_A_CLASS * len(model.class_names))
    images = images[np.random.default_rng(0).permutation(len(images))[:most]]
    if len(images) and len(model.predictor.unknown.rejects):
        images = images[model.predictor.judge(images)[1] < 1]
    checks = [*LABEL_FREE]
    if shots and {*shots.class_names()} & {*parent.class_names}:
        # A person has found these classes in the domain, however unlike their past they look.
        checks = [dataclasses.replace(c, failed=None) if c is _RESEMBLANCE else c for c in checks]
    return advice(checks, Observations(model, parent, images), place)


def _of_images(measure: Measure) -> Callable[..., Finding | Unmeasured | None]:
    def checked(seen: Observations) -> Finding | Unmeasured | None:
        if len(seen.images) < (fewest := _FEWEST_A_CLASS * len(seen.model.class_names)):
            return Unmeasured(f"give {fewest:,} unlabeled images or more, or labeled test images")
        return measure(seen, seen.images)

    return checked


def _sure_answers(seen: Observations) -> tuple[np.ndarray, np.ndarray]:
    """The parent's classes for what it found familiar and was sure of, and which of them stay.

    In a far domain, the surer and the more familiar half of the images must do.
    """
    probabilities, unknown = seen.before
    confidence = probabilities.max(axis=1)
    rows = confidence >= min(_SURE, np.median(confidence))
    rows &= unknown <= max(float(seen.incumbent.predictor.unknown.threshold), np.median(unknown))
    classes = probabilities.argmax(axis=1)[rows]
    return classes, classes == seen.labels[rows]


def _overturned(seen: Observations, images: np.ndarray) -> Finding:
    classes, stays = _sure_answers(seen)
    share = (stays.sum() + _BENEFIT_OF_DOUBT) / (len(stays) + _BENEFIT_OF_DOUBT)
    return Finding(float(share), seen.most_of(classes[~stays]))


def _vanished(seen: Observations, images: np.ndarray) -> Finding:
    classes, stays = _sure_answers(seen)
    counts, kept = (np.bincount(classes, w, len(seen.model.class_names)) for w in (None, stays))
    shares = (kept + _BENEFIT_OF_DOUBT) / (counts + _BENEFIT_OF_DOUBT)
    return Finding(float(shares.min()), (seen.model.class_names[shares.argmin()],))


def _spread(seen: Observations, images: np.ndarray) -> Finding:
    given = seen.before[0].argmax(axis=1), seen.labels
    before, after = (len(each) - np.bincount(each).max() + _BENEFIT_OF_DOUBT for each in given)
    return Finding(min(float(after / before), 1), seen.most_of(seen.labels)[:1])


def _resemblance(seen: Observations, images: np.ndarray) -> Finding | None:
    """How well each class's mean correlates with its best Gaussian, averaged over the images.

    It is 0 where the Gaussians of other classes do as well, so that it suits any kind of features.
    """
    replay = seen.incumbent.memory.replay
    if not len(classes := np.intersect1d(seen.labels, replay.labels)):
        return None

    def described(rows: np.ndarray) -> np.ndarray:
        rows = rows.reshape(len(rows), -1).astype(np.float32)
        return rows - rows.mean(axis=1, keepdims=True)

    parent = seen.incumbent
    means = (
        apply(parent.classifier.trunk, replay.means) if parent.space.replayable else replay.means
    )
    points, stored = described(apply(parent.classifier.trunk, images)), unit(described(means))
    if replay.means.ndim == 4:
        # A network gives any image the features of some class, so only pixels show mere noise.
        drawn = np.stack([images[seen.labels == label].mean(axis=0) for label in classes])
        if (
            np.abs(unit(described(drawn)) @ unit(described(replay.means)).T).max()
            < _CHANCE_LIKENESS
        ):
            return Finding(0.0)
    values, sizes = np.zeros(len(classes)), np.bincount(seen.labels)[classes]
    for place, label in enumerate(classes):
        best = np.full(replay.labels.max() + 1, np.nan)
        np.fmax.at(best, replay.labels, stored @ unit(points[seen.labels == label].mean(axis=0)))
        others = np.delete(best, label)
        usual = max(0.0, float(np.nanmedian(others))) if np.isfinite(others).any() else 0.0
        values[place] = (best[label] - usual) / (1 - usual + 1e-6)
    mean = float(np.average(values, weights=sizes))
    return Finding(mean, seen.most_of(classes, sizes * (1 - values)))


_RESEMBLANCE = Check(
    "resemblance",
    "How much more each class resembles its own earlier images than other classes",
    _of_images(_resemblance),
    0.2,
    0.05,
    "The images look like none of the known classes",
    "Adapt to a nearer domain first, or give shots of these classes",
)
LABEL_FREE = (
    Check(
        "overturned",
        "Share of the parent's confident answers that this model keeps",
        _of_images(_overturned),
        0.75,
        None,
        "Answers that the parent was sure of have changed",
        "Look at what changed in the report",
    ),
    Check(
        "vanished",
        "Share of confident answers that is kept, in the class where it is lowest",
        _of_images(_vanished),
        0.5,
        None,
        "A class has lost most of its sure images",
        "Check that no shot of a new class is really an image of this class",
    ),
    Check(
        "spread",
        "Images outside the largest class, divided by the parent's count of those",
        _of_images(_spread),
        0.4,
        0.1,
        "Most images have gone into one class",
        "Check that the shots have the right labels",
    ),
    _RESEMBLANCE,
)
