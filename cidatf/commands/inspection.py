"""`inspect`: how a model does on each domain, what it holds, and how it came about."""

import contextlib
import csv
import io
import json
from pathlib import Path

import numpy as np

from cidatf.commands.domains import Examined, domain_rows
from cidatf.commands.keeper import Keeper
from cidatf.commands.opening import Opened, has_model_copy, open_model, open_version
from cidatf.config.shared import ExamplesConfig
from cidatf.config.using import InspectConfig
from cidatf.data.lists import as_cell
from cidatf.errors import InputError
from cidatf.examples.labels import current_labels
from cidatf.examples.store import LISTS, ExampleStore
from cidatf.model.folder import ModelFolder
from cidatf.model.manifest import MANIFEST, REPORT, model_path
from cidatf.model.record import Record, record_of
from cidatf.reports.domains import TITLE, domains_page
from cidatf.reports.record import record_text
from cidatf.service.folder import CLASS_NAMES, MAIN, RECORD, ServingFolder, asset, version_at
from cidatf.storage.atomic import file_digest, read_record, write_text
from cidatf.storage.ownership import bears, is_taken, refuse_foreign

_COLUMNS = ["path", "label", "domain", "role", "given_as", "date"]
_MOST_VERSIONS = 20


def run_inspect(config: InspectConfig) -> Record:
    path = Path(config.model)
    record = _of_run(path) if (model_path(path) / MANIFEST).is_file() else _of_export(path)
    if config.page and is_taken(page := Path(config.page)) and not bears(page, TITLE):
        refuse_foreign([page], "page")
    record["examples"], written = None, []
    if (opened := _opened(path)) and (keeper := _keeper(opened)):
        assert keeper.store is not None
        rows = domain_rows(keeper, opened.folder, config.model)
        record["examples"] = {"folder": str(keeper.store.path), "domains": rows}
        if config.labels:
            _write_labels(keeper, Path(config.labels))
            written.append(f"Labels   {config.labels}")
        if config.page:
            write_text(page, domains_page(str(path), rows, _versions(keeper, opened)))
            written.append(f"Page     {config.page}")
    elif config.page or config.labels:
        raise InputError("--page and --labels need an example store, and --model has none")
    if config.json:
        print(json.dumps(record, indent=2))
    elif not config.quiet:
        print(record_text(record), *written, sep="\n")
    return record


def _opened(path: Path) -> Opened | None:
    """A run, or a serving folder's model in service. An export alone has no store."""
    version = version_at(path)
    is_whole = has_model_copy(version) if version else (model_path(path) / MANIFEST).is_file()
    return open_model(path, only_served=True) if is_whole else None


def _keeper(model: Opened) -> Keeper | None:
    keeper = Keeper.of_model(ExamplesConfig(quiet=True), model)
    return keeper if keeper.has_store else None


def _versions(keeper: Keeper, model: Opened) -> dict[int, dict[str, float]]:
    """The accuracies of the newest versions of its serving folder."""
    found, channel = {}, model.version.channel if model.version else MAIN
    versions = model.home.versions(channel) if model.home else []
    for version in [*filter(has_model_copy, versions)][-_MOST_VERSIONS:]:
        exams = Examined.of(keeper, open_version(version, only_served=True)).exams
        found[version.number] = {n: e.accuracy.value for n, e in exams.items() if e.accuracy}
    return found


def _write_labels(keeper: Keeper, file: Path) -> None:
    """Each image's newest label, under today's name of its class."""
    assert keeper.store is not None
    if is_taken(file) and not (file.is_file() and _is_unchanged(file, keeper.store)):
        refuse_foreign([file], "labels")
    rows = [_COLUMNS]
    with keeper.store.read_only() as contents:
        images, dates = contents.images(), {r["image"]: r["date"] for r in contents.labels()[::-1]}
        for image, label in current_labels(contents, keeper.lineage, lambda _: False).items():
            about = images[image]["domain"], images[image]["role"], label.kind, dates[image]
            if label.name:
                rows.append(
                    [*map(as_cell, (str(contents.file(image).absolute()), label.name, *about))]
                )
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(rows)
    write_text(file, "\N{BYTE ORDER MARK}" + text.getvalue())
    with contextlib.suppress(OSError), keeper.store.opened(keeper.lineage.id) as contents:
        contents.note(LISTS, file_digest(file), True)


def _is_unchanged(file: Path, store: ExampleStore) -> bool:
    """Someone may have corrected labels in it."""
    with store.read_only() as contents:
        return file_digest(file) in contents.notes(LISTS)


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
