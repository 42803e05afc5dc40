"""`drift`: whether batches of images still look like what a model knows."""

import contextlib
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
from cidatf.checks.two_sample import Exams
from cidatf.commands.keeper import Keeper
from cidatf.commands.opening import open_to_look
from cidatf.commands.sampling import distinct_sample
from cidatf.config.using import DriftConfig
from cidatf.config.values import Data, is_path
from cidatf.data.domain import Domain
from cidatf.errors import InputError, some
from cidatf.examples.places import domain_name
from cidatf.examples.recall import Recalled
from cidatf.examples.store import FINDINGS
from cidatf.features.cluster import is_chief, plainly
from cidatf.model import reading
from cidatf.model.lineage import learnt_by, now
from cidatf.model.model import Model
from cidatf.model.profiles import flat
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
    opened = open_to_look(config.model, config.pixel_range)
    folder, keeper = opened.folder, Keeper.of_model(config, opened)
    listed = [
        reading.read(config, "images", data, folder.architecture, labeled=False)
        for data in config.batches
    ]
    model, batches, pictures = folder.model(), [], []
    exams = plainly(lambda: stored_exams(keeper, model))
    for number, (data, whole) in enumerate(zip(config.batches, listed, strict=True), start=1):
        bounds = DRIFT.fewest_images, DRIFT.most_images
        images = distinct_sample(config, whole, model.space, *bounds)
        findings, ranked = _findings(config, Batch.of(model, images.images, exams), images, data)
        if is_chief():
            _note(keeper, images, findings)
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


def stored_exams(keeper: Keeper, model: Model) -> Exams | None:
    """Of the domains that this model has learnt. Others in the store are a held model's."""
    if not (keeper.has_store and keeper.store):
        return None
    learnt = learnt_by(keeper.lineage.runs)
    with keeper.store.read_only() as contents:
        known = keeper.lineage, model.class_names, learnt, lambda _: False
        stored = Recalled.read(contents, *known, lambda _, domain, *__: domain in learnt)
    if not stored.images:
        return None
    points = flat(model.classifier.embed(stored.prepared(keeper.preparer).images.images))
    return Exams.of(points, stored.domains, stored.is_exam)


def _note(keeper: Keeper, images: Domain, findings: dict[str, Any]) -> None:
    """For `inspect`, under the domain that the batch is said to be of, or is like."""
    if not (keeper.has_store and keeper.store):
        return
    own = domain_name(images, images.place, keeper.config.data_dir)
    note = {"date": now(), "model": keeper.lineage.key}
    note |= {name: findings[name] for name in ("finding", "next")}
    with contextlib.suppress(OSError), keeper.store.opened(keeper.lineage.id) as contents:
        is_known = own in contents.domains()
        if name := keeper.config.domain or (own if is_known else findings["domain"] or own):
            contents.note(FINDINGS, name, note)


def _findings(
    config: DriftConfig, batch: Batch, images: Domain, data: Data
) -> tuple[dict[str, Any], np.ndarray]:
    """Returns them with the images' rows, the most changed first."""
    model, (cause, measured) = batch.model, examine(batch)
    needs_action = cause not in (None, CLASS_SHARES)
    near = batch.placement.shares if batch.placement and not needs_action else {}
    domain = next((name for name, share in near.items() if share >= DRIFT.matching_share), None)
    if isinstance(lacking := measured[SHIFTED], Unmeasured):
        raise InputError(f"--model: {lacking.reason}; upgrade it on images that it handles well")
    message, command = "The images look like those that the model knows.", None
    if domain:
        message = f"The images look like those of the domain {domain!r}."
    if cause:
        found = measured[cause]
        classes = found.classes if isinstance(found, Finding) else ()
        about = "most of all" if cause is CLASS_SHARES else "mostly taken for"
        message = cause.meaning + (f" ({about} {some(classes)})." if classes else ".")
        place = place_of(data, config.data_dir)
        paths = {"model": config.model, "images": place}
        quoted = {name: shlex.quote(os.fspath(path)) for name, path in paths.items()}
        command = remedy(cause, batch).format(**quoted)
        if name := config.domain or domain:
            command += f" --domain={shlex.quote(name)}"
    shares = np.bincount(batch.labels, minlength=len(model.class_names)) / len(images)
    ranked = batch.most_changed(alarms_of(measured))
    return {
        "images": len(images),
        "finding": cause.name if cause else "unchanged",
        "needs_action": needs_action,
        "domain": domain,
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
    if batch["next"]:
        lines.append(f"Next: {batch['next']}")
    return "\n  ".join(lines)
