"""Runs a researcher's own upgrade, given as --method=FILE.py:FUNCTION."""

import dataclasses
from collections.abc import Callable

import keras
import numpy as np

from cidatf.cida.upgrade import Target, Upgrade
from cidatf.data.domain import Labeled
from cidatf.data.photos import loaded
from cidatf.errors import TrainingError
from cidatf.networks.model import Model
from cidatf.training.stages import Session


@dataclasses.dataclass(frozen=True)
class Problem:
    """What the function is given. These names are public: see docs/extending.md."""

    encoder: keras.Model
    head: keras.Model
    num_known: int
    target: np.ndarray
    shots: Labeled
    source: Labeled | None


def upgrade(
    function: Callable[[Problem], None], parent: Model, target: Target, session: Session
) -> Model:
    job = Upgrade(parent, target, 0, session)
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
