"""A check, and the observations that it measures."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, Literal, TypeVar

import numpy as np

from cidatf.checks.paired import Paired
from cidatf.data.augmentation import Augmentation
from cidatf.data.domain import Labeled
from cidatf.features.forward import apply
from cidatf.learn.labeling.graph import neighbour_pairs
from cidatf.model.model import Model

_SAMPLE, _SAMPLE_A_CLASS = 2000, 20
NAMED_CLASSES = 3

Seen = TypeVar("Seen")


def heaviest(
    class_names: Sequence[str], labels: np.ndarray, weights: np.ndarray | None = None
) -> tuple[str, ...]:
    """The names of the few classes that weigh most among these labels."""
    totals = np.bincount(labels, weights, minlength=1)
    ranked = np.argsort(-totals, kind="stable")[:NAMED_CLASSES]
    return tuple(class_names[label] for label in ranked if totals[label] > 0)


@dataclasses.dataclass(frozen=True)
class Observations:
    """A model, the one to beat, and what they are judged on. What checks share is computed once.

    Attributes:
        parent: The incumbent, unless it takes other inputs or orders its classes otherwise.
        images: A `sample` of the new domain's unlabeled images, if there are any.
        test, earlier: The answers of both on labeled images of the new domain, and of earlier ones.
        left_out: The same on shots, for which the model's answer is that with their labels hidden.
        earlier_inputs: Those images of earlier domains.
        held_out: Source images that a first model did not see.
        exams, has_whole_past: As `Evidence` has them, with the answers of both.
    """

    model: Model
    parent: Model | None
    images: np.ndarray | None = None
    augmentation: Augmentation = dataclasses.field(default_factory=lambda: Augmentation(()))
    test: Paired | None = None
    left_out: Paired | None = None
    earlier: Paired | None = None
    earlier_inputs: np.ndarray | None = None
    held_out: Labeled | None = None
    exams: Mapping[str, Paired] = dataclasses.field(default_factory=dict)
    has_whole_past: bool = False

    @staticmethod
    def sample(images: np.ndarray, num_classes: int, rng: np.random.Generator) -> np.ndarray:
        return images[rng.permutation(len(images))[: max(_SAMPLE, _SAMPLE_A_CLASS * num_classes)]]

    @property
    def incumbent(self) -> Model:
        assert self.parent is not None
        return self.parent

    @functools.cached_property
    def measured(self) -> Callable[[Callable[["Observations"], Any]], Any]:
        """Calls a measurement that several checks share, once."""
        return functools.cache(lambda measure: measure(self))

    @functools.cached_property
    def labels(self) -> np.ndarray:
        assert self.images is not None
        return self.model.classifier.labels(self.images)

    @functools.cached_property
    def before(self) -> tuple[np.ndarray, np.ndarray]:
        """The parent's probabilities and unknown scores."""
        assert self.images is not None
        return self.incumbent.predictor.judge(self.images)

    @functools.cached_property
    def neighbour_pairs(self) -> tuple[np.ndarray, np.ndarray]:
        assert self.images is not None
        return neighbour_pairs(self.features, len(self.model.class_names))

    @functools.cached_property
    def features(self) -> np.ndarray:
        """The parent's. Pixels would tell light and polarity apart, and not classes."""
        assert self.images is not None
        return apply(self.incumbent.classifier.trunk, self.images)

    def most_of(self, labels: np.ndarray, weights: np.ndarray | None = None) -> tuple[str, ...]:
        return heaviest(self.model.class_names, labels, weights)


@dataclasses.dataclass(frozen=True)
class Finding:
    """A check's value.

    Attributes:
        classes: Those that lower it most.
        margin: For a change in accuracy on labeled images: how far off it may be by chance.
        is_representative: Whether those images can speak for the whole new domain.
    """

    value: float
    classes: tuple[str, ...] = ()
    margin: float = 0.0
    is_representative: bool = False


@dataclasses.dataclass(frozen=True)
class Unmeasured:
    """What a check lacked, and how to give it that."""

    reason: str


@dataclasses.dataclass(frozen=True)
class Check(Generic[Seen]):
    """A measurement, for which higher is better, and what a low value means.

    Attributes:
        measure: Returns None where the run gives no occasion for it.
        doubtful, failed: The values below which a run is that. Not every check can fail a run.
        subject: Labels that speak for the model in its new domain overrule the checks of its
            "images" there. They overrule no other "labels", and nothing about the "past".
    """

    name: str
    title: str
    measure: Callable[[Seen], Finding | Unmeasured | None]
    doubtful: float
    failed: float | None
    meaning: str
    remedy: str
    subject: Literal["images", "labels", "past"] = "images"

    def rank(self, finding: Finding) -> int:
        """0 for ok, 1 for doubtful and 2 for failed. A loss that may be chance fails nothing."""
        if self.failed is not None and finding.value < self.failed:
            return 1 if finding.margin and finding.value + finding.margin >= 0 else 2
        return int(finding.value < self.doubtful)

    def vouches(self, finding: Finding) -> bool:
        return finding.is_representative and finding.value - finding.margin >= self.doubtful
