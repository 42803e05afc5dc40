"""`predict` and `load`."""

from pathlib import Path

from cidatf.config import PathLike, PredictConfig, ReadingConfig
from cidatf.data.domain import Domain
from cidatf.errors import InputError
from cidatf.features.preparation import Preparer
from cidatf.model import reading
from cidatf.model.predictor import Predictor
from cidatf.results import Predictions
from cidatf.storage.atomic import write_text


def open_model(run: PathLike, specialist: bool, pixel_range: str | None) -> Predictor:
    folder = reading.open_folder(run, pixel_range)
    if specialist and not folder.has("specialist"):
        raise InputError(f"--specialist: {str(folder.path)!r} is a CIDA model, which has none")
    return folder.predictor("specialist" if specialist else "weights")


def run_predict(config: PredictConfig) -> Predictions:
    model = open_model(config.model, config.specialist, config.pixel_range)
    architecture = model.classifier.architecture
    images = reading.read(config, "images", config.images, architecture, labeled=False)
    _, predictions = classify(model, images, config)
    if config.output:
        write_text(Path(config.output), predictions.to_csv(config.top_k))
    return predictions


def classify(model: Predictor, images: Domain, config: ReadingConfig) -> tuple[Domain, Predictions]:
    """Returns the readable images and their predictions."""
    preparer = Preparer(model.space, config)
    (readable,) = preparer.admit(images)
    assert readable is not None
    return readable, model.classify(readable, preparer)
