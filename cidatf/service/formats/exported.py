"""Asks a SavedModel itself, for a version of which the serving folder holds no model folder."""

import functools
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from cidatf.data.domain import Domain
from cidatf.data.files import pixels_of
from cidatf.data.ranges import PixelRange
from cidatf.errors import InputError
from cidatf.results import Predictions
from cidatf.service.folder import UNKNOWN_THRESHOLD, Version, asset
from cidatf.storage.atomic import read_record


@functools.lru_cache(maxsize=1)
def _loaded(path: Path, changed: int) -> Any:
    return tf.saved_model.load(path)


def classify_by_export(version: Version, images: Domain, span: PixelRange | None) -> Predictions:
    try:
        export = _loaded(version.path.resolve(), version.path.stat().st_ctime_ns)
        serve = export.signatures["from_pixels"]
    except (OSError, KeyError, tf.errors.OpError) as error:
        raise InputError(f"{str(version.path)!r} is no SavedModel that cidatf can ask") from error
    answers = [serve(pixels=tf.constant(pixels_of(image, span)[None])) for image in images.images]
    outputs = (np.concatenate([a[name] for a in answers]) for name in ("probabilities", "unknown"))
    threshold = read_record(asset(version.path, UNKNOWN_THRESHOLD)).get("threshold", 1.0)
    probabilities, unknown = outputs
    names = tuple(version.class_names)
    made = [a["decision"].numpy()[0].decode() for a in answers if "decision" in a]
    return Predictions(images.ids.tolist(), names, probabilities, unknown, threshold, made or None)
