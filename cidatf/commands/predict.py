"""`predict` and `load`."""

import contextlib
from pathlib import Path

from cidatf import limits
from cidatf.commands.opening import has_model_copy, open_model
from cidatf.config.options import require
from cidatf.config.shared import ReadingConfig
from cidatf.config.using import LoadConfig, PredictConfig
from cidatf.data.domain import Domain
from cidatf.errors import InputError
from cidatf.features.preparation import Preparer
from cidatf.model import reading
from cidatf.model.networks.encoders import NARROW
from cidatf.model.predictor import Predictor
from cidatf.reports.explanation import free_page, write_explanation
from cidatf.results import Predictions
from cidatf.service.folder import SPECIALIST, version_at
from cidatf.service.formats.exported import classify_by_export


def run_load(config: LoadConfig) -> Predictor:
    opened = open_model(config.model, config.pixel_range, only_served=not config.specialist)
    opened.usable(config.force or opened.folder.lineage.last.get("forced", False))
    opened.warn_unless_sound()
    if config.specialist and not opened.folder.has(SPECIALIST):
        raise InputError(f"--specialist: {config.model!r} is a CIDA model, which has none")
    if config.specialist or opened.names_specialist:
        return opened.folder.predictor(SPECIALIST)
    return opened.folder.served_predictor()


def run_predict(config: PredictConfig) -> Predictions:
    if (version := version_at(config.model)) and not (has_model_copy(version) or config.specialist):
        require(not config.explain, "--explain needs the model's run: this is only an export")
        images = reading.read(config, "images", config.images, None, labeled=False)
        predictions = classify_by_export(version, images, reading.stated_range(config.pixel_range))
    else:
        model = run_load(config)
        architecture = model.classifier.architecture
        images = reading.read(config, "images", config.images, architecture, labeled=False)
        if config.explain:
            limits.require_within("--explain", len(images), limits.MOST_EXPLAINED, "images")
        page = free_page(Path(config.explain)) if config.explain else None
        images, predictions = classify(model, images, config)
        if page:
            write_explanation(page, model, images, predictions)
    if config.output:
        predictions.to_csv(config.output, config.top_k)
    return predictions


def classify(model: Predictor, images: Domain, config: ReadingConfig) -> tuple[Domain, Predictions]:
    """Returns the readable images and their predictions."""
    preparer = Preparer(model.space, config)
    is_student = model.classifier.architecture.encoder == NARROW
    if is_student:
        # It is done before files could be checked and looked up in the cache.
        with contextlib.suppress(InputError):
            return images, model.classify(images)
    (readable,) = preparer.admit(images, fills=not is_student)
    assert readable is not None
    return readable, model.classify(readable, None if is_student else preparer)
