"""A check, and the observations that it measures."""

import dataclasses
import functools
from collections.abc import Callable

import numpy as np

from cidatf.data.augmentation import Augmentation
from cidatf.data.domain import Labeled
from cidatf.model.classifier import Classifier
from cidatf.model.model import Model

_SAMPLE, _SAMPLE_A_CLASS = 2000, 20
# With fewer images a class, neighbours are of other classes even when all is well.
_FEWEST_A_CLASS = 4


@dataclasses.dataclass(frozen=True)
class Reference:
    """What an adapted model is held against.

    Attributes:
        parent: The model before the adaptation.
        before: The classifier that first faced the new domain; for F2L, a specialist.
        earlier: Labeled inputs that stand for earlier domains, if the method means to keep those.
    """

    parent: Model
    before: Classifier
    earlier: Labeled | None = None


@dataclasses.dataclass(frozen=True)
class Observations:
    """A model and the images that it is judged on. What several checks need is computed once.

    Attributes:
        images: A `sample` of the new domain's, or None where there are too few.
        held_out: Source images that training did not see.
    """

    model: Model
    images: np.ndarray | None = None
    augmentation: Augmentation = dataclasses.field(default_factory=lambda: Augmentation(()))
    shots: Labeled | None = None
    held_out: Labeled | None = None

    @staticmethod
    def sample(images: np.ndarray, num_classes: int, rng: np.random.Generator) -> np.ndarray | None:
        rows = rng.permutation(len(images))[: max(_SAMPLE, _SAMPLE_A_CLASS * num_classes)]
        return images[rows] if len(rows) >= _FEWEST_A_CLASS * num_classes else None

    @functools.cached_property
    def held_out_accuracy(self) -> float | None:
        if self.held_out is None or not len(self.held_out[1]):
            return None
        images, labels = self.held_out
        return float(np.mean(self.model.classifier.labels(images) == labels))

    @functools.cached_property
    def labels(self) -> np.ndarray:
        assert self.images is not None
        return self.model.classifier.labels(self.images)


@dataclasses.dataclass(frozen=True)
class Check:
    """A measurement, for which higher is better, and what a low value means.

    Attributes:
        measure: Returns None where it cannot be measured.
        doubtful, failed: The values below which a run is that.
    """

    name: str
    title: str
    measure: Callable[[Observations, Reference], float | None]
    doubtful: float
    failed: float
    meaning: str
    remedy: str


def sampled_accuracy(classifier: Classifier, labeled: Labeled) -> float:
    images, labels = (part[:: -(-len(part) // _SAMPLE)] for part in labeled)
    return float(np.mean(classifier.labels(images) == labels))
