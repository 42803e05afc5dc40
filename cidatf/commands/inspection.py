"""The inspection job: what a run or an export holds, and how it came about."""

import json
from pathlib import Path

import numpy as np

from cidatf.commands.run_folder import REPORT
from cidatf.config import InspectConfig
from cidatf.errors import InputError, some
from cidatf.model.folder import ModelFolder
from cidatf.model.manifest import MANIFEST, model_path
from cidatf.model.record import Record, record_of
from cidatf.service.folder import GENERALIST, newest_version
from cidatf.service.formats.package import RECORD, asset
from cidatf.storage.atomic import read_record


def run_inspect(config: InspectConfig) -> Record:
    path = Path(config.model)
    record = _of_run(path) if (model_path(path) / MANIFEST).is_file() else _of_export(path)
    if config.json:
        print(json.dumps(record, indent=2))
    elif not config.quiet:
        print(_in_words(record))
    return record


def _of_run(path: Path) -> Record:
    folder, images = ModelFolder(path), {}
    if "memory" in folder.digests:
        memory = folder.arrays("memory")["images"]
        if memory.ndim == 4 and len(memory):
            images["model/memory.npz"] = f"{len(memory):,} images, at the model's size"
    if folder.path != path and (path / REPORT).is_file():
        images[REPORT] = "thumbnails"
    record = record_of(folder.architecture, folder.lineage)
    averages = np.ndim(folder.arrays("sketches")["means"]) == 4
    return record | {"holds_images": bool(images), "images": images, "holds_averages": averages}


def _of_export(path: Path) -> Record:
    """`path` is an export, its model's file, or a folder of versions, whose newest is meant."""
    folder = path.parent if path.is_file() else path
    folder = newest_version(folder) or newest_version(folder / GENERALIST) or folder
    place = {"path": str(folder), "holds_images": False, "images": {}, "holds_averages": False}
    if (file := asset(folder, RECORD)).is_file():
        if not {"classes", "lineage", "export", "network"} <= (record := read_record(file)).keys():
            raise InputError(f"--model: {str(file)!r} is damaged")
        return record | place
    try:
        classes = json.loads(asset(folder, "class_names.json").read_bytes())
    except (OSError, ValueError):
        raise InputError(f"--model: {str(path)!r} is neither a run nor an export") from None
    return {"classes": classes, "lineage": [], "export": None, **place}


def _in_words(record: Record) -> str:
    classes = record["classes"]
    lines = [f"Classes  {len(classes)}: {some(classes, 100)}"]
    if not record["lineage"]:
        return "\n".join([*lines, "This export is from a release that stored no more than that."])
    lines.append(f"Network  {record['network']}; takes {'x'.join(map(str, record['input_shape']))}")
    if export := record.get("export"):
        forced = f"; FORCED past the verdict {record['verdict']!r}" * export["forced"]
        role = f" of the {export['role']}" if export["role"] else ""
        lines.append(f"Export   {export['format']}{role}, {export['date']}{forced}")
    held = "; ".join(f"{name} holds {what}" for name, what in record["images"].items()) or "none"
    averages = ". It holds averages of each class's images" * record["holds_averages"]
    lines += [f"Images   {held}{averages}", "", "Lineage"]
    for number, step in enumerate(record["lineage"], start=1):
        date = (step["date"] or "date not stored")[:16].replace("T", " ")
        forced = ", with --force" * bool(step.get("forced"))
        lines.append(
            f"  {number}. {date}  {step['method']} {step['run']!r}: {step['verdict']}{forced}"
        )
        lines += [f"     {detail}" for detail in _details(step)]
    return "\n".join(lines)


def _details(step: Record) -> list[str]:
    sizes = [
        f"{name} {' + '.join(f'{count:,}' for count in np.atleast_1d(counts))}"
        for name, counts in (step["images"] or {}).items()
    ]
    details = [f"images: {', '.join(sizes)}"] if sizes else []
    if "new_classes" in step:
        details.append(f"new classes: {some(step['new_classes'], 100)}")
    for old, new in step.get("changes", {}).items():
        details.append(f"{old!r} retired" if new is None else f"{old!r} became {new!r}")
    if classifier := step.get("found", {}).get("classifier"):
        details.append(f"classifier {classifier!r}, scaling {step['found']['scaling']}")
    return details
