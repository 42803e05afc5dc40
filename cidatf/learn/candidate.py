"""What every way of learning returns."""

import dataclasses
import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from cidatf.model.migrations import Arrays
from cidatf.model.model import Model


@dataclasses.dataclass(frozen=True)
class Candidate:
    """A model that nothing has judged yet.

    Attributes:
        parent: The model that it was made from, unless it is a first one.
        facts: For its step of the lineage.
        extras: The further parts of its folder, by name.
        student: The small model that answers in its place.
    """

    model: Model
    parent: Model | None = None
    facts: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    extras: Mapping[str, Arrays] = dataclasses.field(default_factory=dict)
    student: Model | None = None

    @property
    def served(self) -> Model:
        return self.student or self.model

    def key(self, ancestry: str) -> str:
        """Equal only for equal models of one parent, so a resumed run makes the same candidate."""
        models = [self.model, *filter(None, [self.student])]
        architectures = (model.classifier.architecture.to_dict() for model in models)
        whole = hashlib.sha256(repr([ancestry, *architectures]).encode())
        for array in (array for model in models for array in model.predictor.arrays().values()):
            whole.update(np.ascontiguousarray(array).data)
        return whole.hexdigest()[:16]
