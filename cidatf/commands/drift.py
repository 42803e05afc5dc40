"""`drift`: whether batches of images still look like what a model knows."""

import dataclasses
import os
import shlex
from pathlib import Path
from typing import Any

import numpy as np

from cidatf.checks.check import Finding, Unmeasured
from cidatf.checks.drift import (
    CLASS_SHARES,
    DRIFT_CHECKS,
    SHIFTED,
    Batch,
    alarms_of,
    examine,
    remedy,
)
from cidatf.commands.opening import open_to_look
from cidatf.commands.sampling import distinct_sample
from cidatf.config.using import DriftConfig
from cidatf.config.values import Data, is_path
from cidatf.data.domain import Domain
from cidatf.errors import InputError, some
from cidatf.features.cluster import is_chief
from cidatf.model import reading
from cidatf.model.model import Model
from cidatf.recipes import DRIFT
from cidatf.reports.commands import place_of
from cidatf.reports.pages import line_chart, thumbnails
from cidatf.reports.templating import render
from cidatf.storage.atomic import write_json, write_text
from cidatf.storage.ownership import bears, is_taken, refuse_foreign

_TITLE = "Have the images changed?"
_MOST_CHANGED, _LEAST_CHANGED = 22, 11


def run_drift(config: DriftConfig) -> dict[str, Any]:
    config = dataclasses.replace(config, quiet=config.quiet or not is_chief())
    record, page = (Path(config.output_dir, f"drift.{kind}") for kind in ("json", "html"))
    marks = {record: '"needs_action": ', page: f"<title>{_TITLE}</title>"}
    refuse_foreign(path for path, mark in marks.items() if is_taken(path) and not bears(path, mark))
    folder = open_to_look(config.model, config.pixel_range).folder
    listed = [
        reading.read(config, "images", data, folder.architecture, labeled=False)
        for data in config.batches
    ]
    model, batches, pictures = folder.model(), [], []
    for number, (data, whole) in enumerate(zip(config.batches, listed, strict=True), start=1):
        bounds = DRIFT.fewest_images, DRIFT.most_images
        images = distinct_sample(config, whole, model.space, *bounds)
        findings, ranked = _findings(config, model, images, data)
        batches.append({"name": os.fspath(data) if is_path(data) else f"batch {number}"} | findings)
        shown = ranked[:_MOST_CHANGED], ranked[_MOST_CHANGED:][-_LEAST_CHANGED:]
        pictures.append([thumbnails(images, rows, 112) for rows in shown])
    result: dict[str, Any] = {"model": os.fspath(config.model), "batches": batches}
    result["needs_action"] = any(batch["needs_action"] for batch in batches)
    if not is_chief():
        return result
    write_json(record, result)
    shown_too = {"checks": DRIFT_CHECKS, "pictures": pictures, "charts": _timelines(batches)}
    write_text(page, render("drift", title=_TITLE, result=result, **shown_too))
    if not config.quiet:
        print(*map(_summary, batches), f"Page     {page}", f"JSON     {record}", sep="\n")
    return result


def _findings(
    config: DriftConfig, model: Model, images: Domain, data: Data
) -> tuple[dict[str, Any], np.ndarray]:
    """Returns them with the images' rows, the most changed first."""
    batch = Batch.of(model, images.images)
    cause, measured = examine(batch)
    if isinstance(lacking := measured[SHIFTED], Unmeasured):
        raise InputError(f"--model: {lacking.reason}; upgrade it on images that it handles well")
    message, command = "The images look like those that the model knows.", None
    if cause:
        found = measured[cause]
        classes = found.classes if isinstance(found, Finding) else ()
        about = "most of all" if cause is CLASS_SHARES else "mostly taken for"
        message = cause.meaning + (f" ({about} {some(classes)})." if classes else ".")
        place = place_of(data, config.data_dir)
        paths = {"model": config.model, "images": place}
        quoted = {name: shlex.quote(os.fspath(path)) for name, path in paths.items()}
        command = remedy(cause, batch).format(**quoted)
    shares = np.bincount(batch.labels, minlength=len(model.class_names)) / len(images)
    ranked = batch.most_changed(alarms_of(measured))
    return {
        "images": len(images),
        "finding": cause.name if cause else "unchanged",
        "needs_action": cause not in (None, CLASS_SHARES),
        "message": message,
        "next": command,
        "checks": {c.name: f.value for c, f in measured.items() if isinstance(f, Finding)},
        "alarms": [check.name for check in alarms_of(measured)],
        "not_measured": {
            c.name: f.reason for c, f in measured.items() if isinstance(f, Unmeasured)
        },
        "class_shares": dict(zip(model.class_names, shares.tolist(), strict=True)),
        "most_changed": images.ids[ranked[:_MOST_CHANGED]].tolist(),
    }, ranked


def _timelines(batches: list[dict[str, Any]]) -> list[dict[str, Any]]:
    charts = []
    for check in (
        c for c in DRIFT_CHECKS if batches[1:] and all(c.name in b["checks"] for b in batches)
    ):
        series = {
            "value": [b["checks"][check.name] for b in batches],
            "alarm": [check.doubtful] * 2,
        }
        charts.append(
            line_chart(check.name.replace("_", " "), series, "first", "last", is_linear=True)
        )
    return charts


def _summary(batch: dict[str, Any]) -> str:
    lines = [f"{batch['name']} ({batch['images']:,} images): {batch['finding']}", batch["message"]]
    if lacking := batch["not_measured"]:
        lines.append(f"Could not measure {some(lacking)}: {next(iter(lacking.values()))}.")
    return "\n  ".join(lines + [f"Next: {batch['next']}"] * bool(batch["next"]))
