"""An export in any format, with the files that say what it is and how to call it."""

from pathlib import Path

import numpy as np

from cidatf.model.predictor import Predictor
from cidatf.model.record import Record
from cidatf.recipes import UNKNOWN
from cidatf.service.digests import write_digests
from cidatf.service.folder import CLASS_NAMES, RECORD, UNKNOWN_THRESHOLD, asset
from cidatf.service.formats import portable
from cidatf.service.formats.readme import readme
from cidatf.service.formats.saved_model import write_saved_model
from cidatf.storage.atomic import write_json, write_text


def write_package(
    model: Predictor, record: Record, folder: Path, int8_images: np.ndarray | None = None
) -> None:
    if (kind := record["export"]["format"]) == "savedmodel":
        write_saved_model(model, folder)
    else:
        folder.mkdir()
        portable.write(model, kind, folder)
        if int8_images is not None:
            found = portable.quantize(model, kind, folder, int8_images)
            record = record | {"export": record["export"] | {"int8": found}}
        write_text(folder / "README.md", readme(model.space.preprocessing, kind, bool(model.point)))
    alarm = float(model.unknown.threshold), UNKNOWN.false_alarm_rate
    unknown = dict(zip(("threshold", "false_alarm_rate"), alarm, strict=True))
    for name, value in {CLASS_NAMES: model.class_names, UNKNOWN_THRESHOLD: unknown}.items():
        write_json(asset(folder, name), value)
    if model.point:
        write_json(asset(folder, "decisions.json"), model.decisions)
    write_json(asset(folder, RECORD), record)
    write_digests(folder)
