"""`inspect`: what a run or an export holds, and how it came about."""

import json
from pathlib import Path

import numpy as np

from cidatf.commands.keeper import Keeper
from cidatf.commands.opening import has_model_copy, open_model
from cidatf.config.shared import ExamplesConfig
from cidatf.config.using import InspectConfig
from cidatf.errors import InputError
from cidatf.model.folder import ModelFolder
from cidatf.model.manifest import MANIFEST, REPORT, model_path
from cidatf.model.record import Record, record_of
from cidatf.reports.record import record_text
from cidatf.service.folder import CLASS_NAMES, RECORD, ServingFolder, asset, version_at
from cidatf.storage.atomic import read_record


def run_inspect(config: InspectConfig) -> Record:
    path = Path(config.model)
    record = _of_run(path) if (model_path(path) / MANIFEST).is_file() else _of_export(path)
    record["examples"] = _examples(path)
    if config.json:
        print(json.dumps(record, indent=2))
    elif not config.quiet:
        print(record_text(record))
    return record


def _examples(path: Path) -> Record | None:
    """The store of a run, or of a serving folder's model in service."""
    version = version_at(path)
    if not (has_model_copy(version) if version else (model_path(path) / MANIFEST).is_file()):
        return None
    keeper = Keeper.of_model(ExamplesConfig(), open_model(path, only_served=True))
    if not (keeper.has_store and keeper.store):
        return None
    return {"folder": str(keeper.store.path), "domains": keeper.store.summary()}


def _of_run(path: Path) -> Record:
    opened = open_model(path)
    folder, images = opened.folder, {}
    if (
        folder.has("memory")
        and (memory := folder.arrays("memory")["images"]).ndim == 4
        and len(memory)
    ):
        images["model/memory.npz"] = f"{len(memory):,} images, at the model's size"
    shown = {REPORT: "thumbnails", "compare.html": "the images to label", "images": "those too"}
    images |= {n: what for n, what in shown.items() if folder.path != path and (path / n).exists()}
    return record_of(folder) | {
        "holds_images": bool(images),
        "images": images,
        "holds_averages": np.ndim(folder.arrays("sketches")["means"]) == 4,
        "service": {n: opened.service[n] for n in ("status", "reasons") if n in opened.service},
    }


def _of_export(path: Path) -> Record:
    """`path` is an export, its model's file, or a folder of versions, whose newest is meant."""
    folder = path.parent if path.is_file() else path
    version = version_at(folder)
    # Versions may have been copied out of their serving folder.
    newest = version or ServingFolder(folder).in_service()
    is_whole = version is not None and version.folder.path == folder
    folder = newest.path if newest else folder
    place: Record = {"path": str(folder), "holds_images": False, "images": {}}
    copies = [
        ModelFolder(v.model_copy, v.model_copy)
        for v in [version]
        if v and is_whole and has_model_copy(v)
    ]
    place["holds_averages"] = any(np.ndim(c.arrays("sketches")["means"]) == 4 for c in copies)
    place["history"] = version.folder.history() if version and is_whole else []
    if (file := asset(folder, RECORD)).is_file():
        if not {"classes", "lineage", "export", "network"} <= (record := read_record(file)).keys():
            raise InputError(f"--model: {str(file)!r} is damaged")
        return record | place
    try:
        classes = json.loads(asset(folder, CLASS_NAMES).read_bytes())
    except (OSError, ValueError):
        raise InputError(f"--model: {str(path)!r} is neither a run nor an export") from None
    return {"classes": classes, "lineage": [], "export": None, **place}
