"""`predict` and `load`."""

import contextlib
import dataclasses
import functools
import hashlib
import sys
from pathlib import Path

import numpy as np

from cidatf import limits
from cidatf.commands.opening import has_model_copy, open_model
from cidatf.commands.streaming import Stream
from cidatf.config.options import require
from cidatf.config.shared import ReadingConfig
from cidatf.config.using import LoadConfig, PredictConfig
from cidatf.data.domain import Domain
from cidatf.errors import InputError
from cidatf.features import cluster
from cidatf.features.preparation import Preparer
from cidatf.model import reading
from cidatf.model.folder import ModelFolder
from cidatf.model.lineage import short_hash
from cidatf.model.networks.encoders import NARROW
from cidatf.model.predictor import Predictor
from cidatf.reports.explanation import free_page, write_explanation
from cidatf.results import Predictions
from cidatf.service.folder import SPECIALIST, version_at
from cidatf.service.formats.exported import classify_by_export
from cidatf.storage.atomic import is_stream


def run_load(config: LoadConfig) -> Predictor:
    return _loaded(config)[1]


def _loaded(config: LoadConfig) -> tuple[ModelFolder, Predictor]:
    opened = open_model(config.model, config.pixel_range, only_served=not config.specialist)
    opened.usable(config.force or opened.folder.lineage.last.get("forced", False))
    opened.warn_unless_sound()
    if config.specialist and not opened.folder.has(SPECIALIST):
        raise InputError(f"--specialist: {config.model!r} is a CIDA model, which has none")
    if config.specialist or opened.names_specialist:
        return opened.folder, opened.folder.predictor(SPECIALIST)
    return opened.folder, opened.folder.served_predictor()


def run_predict(config: PredictConfig, returns: bool = True) -> Predictions | None:
    """Unless it `returns` the answers, it holds none of them, and can resume."""
    stream, model = stream_of(config)
    if config.explain:
        require(model is not None, "--explain needs the model's run: this is only an export")
        limits.require_within("--explain", len(stream.images), limits.MOST_EXPLAINED, "images")
    page = free_page(Path(config.explain)) if config.explain else None
    parts: list[Predictions] = []
    if config.output or not returns:
        rows = stream.write(parts.append if returns or page else None)
    else:
        parts.append(stream.whole())
    predictions = Predictions.joined(parts) if parts else None
    if page and model and predictions and cluster.is_chief():
        images = stream.images.take(np.isin(stream.images.ids, predictions.paths))
        write_explanation(page, model, images, predictions)
    if not (returns or config.quiet) and cluster.is_chief():
        # The rows themselves may be going to standard output.
        told = sys.stderr if is_stream(Path(config.output or "/dev/stdout")) else sys.stdout
        if config.output:
            print(f"Wrote {rows:,} rows to {config.output}", file=told)
        if page:
            print(f"Open {page}", file=sys.stderr)
    return predictions


def stream_of(config: PredictConfig) -> tuple[Stream, Predictor | None]:
    """With its model, unless the serving folder holds only the export."""
    span = reading.stated_range(config.pixel_range)
    if (version := version_at(config.model)) and not (has_model_copy(version) or config.specialist):
        images = reading.read(config, "images", config.images, None, labeled=False)
        ask = functools.partial(classify_by_export, version, span=span)
        return Stream(config, images, ask, span, f"{version.name} {version.key} {span}"), None
    folder, model = _loaded(config)
    architecture = model.classifier.architecture
    images = reading.read(config, "images", config.images, architecture, labeled=False)
    strict = dataclasses.replace(config, quiet=True, skip_bad_images=False)
    weights = hashlib.sha256(b"".join(a.tobytes() for a in model.arrays().values())).hexdigest()
    in_bfloat16 = Preparer(model.space, config).in_bfloat16
    identity = short_hash([folder.lineage.key, weights, architecture.to_dict(), in_bfloat16])
    span = architecture.preprocessing.pixel_range

    def answer(part: Domain) -> Predictions:
        return classify(model, part, strict, as_export=in_bfloat16)[1]

    return Stream(config, images, answer, span, identity), model


def classify(
    model: Predictor, images: Domain, config: ReadingConfig, as_export: bool = False
) -> tuple[Domain, Predictions]:
    """Returns the readable images and their predictions.

    `as_export` settles the close calls in float32.
    """
    preparer = Preparer(model.space, config)
    in_float32 = dataclasses.replace(config, exact_features=True)
    exact = Preparer(model.space, in_float32) if as_export else None
    is_student = model.classifier.architecture.encoder == NARROW
    if is_student:
        # A student is done before files could be checked and looked up in the cache.
        with contextlib.suppress(InputError):
            return images, model.classify(images)
    (readable,) = preparer.admit(images, fills=not is_student)
    assert readable is not None
    return readable, model.classify(readable, None if is_student else preparer, exact)
