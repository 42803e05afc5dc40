"""The prediction job."""

from pathlib import Path

import numpy as np

from cidatf.config import PathLike, PredictConfig, ReadingConfig
from cidatf.data.domain import Domain
from cidatf.features.preparation import Preparer
from cidatf.learn.f2l.storage import specialist_of
from cidatf.model import reading
from cidatf.model.model import Model
from cidatf.results import Predictions
from cidatf.storage.atomic import write_text


def open_model(run: PathLike, specialist: bool, pixel_range: str | None) -> Model:
    folder = reading.open_folder(run, pixel_range)
    return specialist_of(folder) if specialist else folder.model()


def run_predict(config: PredictConfig) -> Predictions:
    model = open_model(config.model, config.specialist, config.pixel_range)
    architecture = model.classifier.architecture
    images = reading.read(config, "images", config.images, architecture, labeled=False)
    _, predictions = classify(model, images, config)
    if config.output:
        write_text(Path(config.output), predictions.to_csv(config.top_k))
    return predictions


def classify(model: Model, images: Domain, config: ReadingConfig) -> tuple[Domain, Predictions]:
    """Returns the readable images and their predictions."""
    preparer = Preparer(model.space, config)
    (readable,) = preparer.admit(images)
    assert readable is not None
    parts = zip(*map(model.judge, preparer.chunks(readable)), strict=True)
    probabilities, unknown = map(np.concatenate, parts)
    return readable, model.predictions(readable, np.asarray(model.tempered(probabilities)), unknown)
