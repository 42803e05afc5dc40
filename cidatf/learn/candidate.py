"""What every way of learning returns."""

import dataclasses
import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from cidatf.model.migrations import Arrays
from cidatf.model.model import Model
from cidatf.model.operating_point import OperatingPoint


@dataclasses.dataclass(frozen=True)
class Candidate:
    """A model that nothing has judged yet.

    Attributes:
        parent: The model that it was made from, unless it is a first one.
        facts: For its step of the lineage.
        extras: The further parts of its folder, by name.
        student: The small model that answers in its place.
        point: Of the model that answers.
    """

    model: Model
    parent: Model | None = None
    facts: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    extras: Mapping[str, Arrays] = dataclasses.field(default_factory=dict)
    student: Model | None = None
    point: OperatingPoint | None = None

    @property
    def served(self) -> Model:
        model = self.student or self.model
        return Model(model.predictor.deciding(self.point), model.memory)

    def key(self, ancestry: str) -> str:
        """Equal only for equal models of one parent, so a resumed run makes the same candidate."""
        models = [self.model, *filter(None, [self.student])]
        architectures = (model.classifier.architecture.to_dict() for model in models)
        parts = [ancestry, *architectures, *filter(None, [self.point])]
        whole = hashlib.sha256(repr(parts).encode())
        for array in (array for model in models for array in model.predictor.arrays().values()):
            whole.update(np.ascontiguousarray(array).data)
        return whole.hexdigest()[:16]
