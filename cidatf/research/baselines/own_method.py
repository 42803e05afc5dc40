"""Runs a researcher's own upgrade, given as --method=FILE.py:FUNCTION."""

import dataclasses
from collections.abc import Callable
from typing import Any

import keras
import numpy as np

from cidatf.data.domain import Labeled
from cidatf.data.photos import loaded
from cidatf.errors import TrainingError
from cidatf.learn.adaptation.target import Target
from cidatf.learn.cida.upgrade import Upgrade, Upgraded
from cidatf.learn.training.stages import Session
from cidatf.model.model import Model
from cidatf.recipes import Recipe


@dataclasses.dataclass(frozen=True)
class Problem:
    """What the function is given. These names are public: see docs/cida.md."""

    encoder: keras.Model
    head: keras.Model
    num_known: int
    target: np.ndarray
    shots: Labeled
    source: Labeled | None


def upgrade(
    function: Callable[[Problem], None],
    parent: Model,
    target: Target,
    recipe: Recipe[Any],
    session: Session,
) -> Upgraded:
    job = Upgrade(parent, target, session)
    features = keras.Input((job.classifier.width,))
    head = keras.Model(features, job.head(features)[:, :-1])
    images = loaded(target.images).astype(np.float32)
    shots = images[target.shot_rows], target.shot_labels.copy()
    source = target.source and (loaded(target.source[0]).astype(np.float32), target.source[1])
    keras.utils.set_random_seed(session.seed)
    function(Problem(job.encoder, head, job.num_known, images, shots, source))
    if not all(np.isfinite(array).all() for array in job.classifier.weights().values()):
        raise TrainingError("--method left a weight that is not finite, so no model was saved")
    return job.result_by_own_labels()
