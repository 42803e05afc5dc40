"""The prediction job."""

from pathlib import Path

import numpy as np

from cidatf.config import PredictConfig, ReadingConfig
from cidatf.data.domain import Domain
from cidatf.networks.classifier import Classifier
from cidatf.results import Predictions
from cidatf.storage.atomic import write_text
from cidatf.storage.model_folder import ModelFolder
from cidatf.workflows import inputs
from cidatf.workflows.preparation import Preparer
from cidatf.workflows.sequence_state import specialist_of

_CHUNK = 8192


def run_predict(config: PredictConfig) -> Predictions:
    model = ModelFolder(config.model)
    classifier = specialist_of(model) if config.specialist else model.classifier()
    images = inputs.read(config, "images", config.images, labeled=False)
    _, predictions = classify(classifier, images, config)
    if config.output:
        write_text(Path(config.output), predictions.to_csv(config.top_k))
    return predictions


def classify(
    classifier: Classifier, images: Domain, config: ReadingConfig
) -> tuple[Domain, Predictions]:
    """Returns the readable images and their predictions. Only a chunk is in memory at a time."""
    preparer = Preparer(classifier.architecture, config)
    (readable,) = preparer.admit(images)
    assert readable is not None and classifier.novelty is not None
    probabilities, unknown = [], []
    for start in range(0, len(readable), _CHUNK):
        chunk = preparer.load(readable.take(slice(start, start + _CHUNK)))
        beliefs, features = classifier.describe(chunk.images)
        probabilities.append(beliefs)
        unknown.append(classifier.novelty(features).numpy())
    return readable, Predictions(
        readable.ids.tolist(),
        classifier.class_names,
        np.concatenate(probabilities),
        np.concatenate(unknown),
        float(classifier.novelty.threshold),
    )
