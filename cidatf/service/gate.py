"""The one way into service. Every command that exports a model passes through `promote`."""

import contextlib
import dataclasses
import itertools
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from cidatf.checks.compare import lacking_classes
from cidatf.config.values import FORMATS
from cidatf.model.architecture import BACKBONE_FILE, STUDENT_FILE
from cidatf.model.folder import ModelFolder
from cidatf.model.lineage import Lineage, Step, now, renamed
from cidatf.model.manifest import IMAGE_MEMORY, MANIFEST
from cidatf.model.operating_point import OperatingPoint
from cidatf.model.record import record_of
from cidatf.reports.promise import warn_if_weaker
from cidatf.service.folder import (
    GENERALIST,
    MAIN,
    MODEL_COPIES,
    ROLES,
    SPECIALIST,
    ServingFolder,
    Version,
)
from cidatf.service.formats.package import write_package
from cidatf.service.publishing import link_or_copy, locked, publish
from cidatf.storage.atomic import relative, replacing, scratch, sweep

_NO_POINT = (
    "It gives no decisions that keep the promise made: a threshold holds for one model, and must "
    "be set anew from labels."
)


@dataclasses.dataclass(frozen=True)
class Grounds:
    """What speaks for a model beside its verdict.

    Attributes:
        require: The least verdict that enters a folder with nothing in service.
        is_cleared: Whether it has been in service before, here or elsewhere.
        labels: The tally of labels between it and the model whose key is `against`.
        shortfalls: Why those do not show it to be better, if they do not.
    """

    force: bool = False
    require: str = "doubtful"
    is_cleared: bool = False
    labels: Mapping[str, Any] | None = None
    against: str | None = None
    shortfalls: Sequence[str] = ()


@dataclasses.dataclass(frozen=True)
class Decision:
    """The new versions by role, which for a CIDA model is "", or else why the model is held."""

    exports: Mapping[str, Path]
    objections: Sequence[str] = ()


def objections(
    folder: ServingFolder, lineage: Lineage, class_names: Sequence[str], grounds: Grounds
) -> list[str]:
    """Why a model may not go into service here, leaving --force aside."""
    served, step = folder.in_service(), lineage.last
    if served and served.key == lineage.key:
        return []
    found = lacking_classes(classes_to_keep(served, lineage), class_names) if served else []
    if grounds.labels is not None:
        is_current = grounds.against == (served and served.key)
        found += ["Another model has gone into service meanwhile."] * (not is_current)
        return list(dict.fromkeys([*grounds.shortfalls, *found]))
    verdict = f"Its verdict is {step['verdict']!r}"
    unserved = itertools.takewhile(
        lambda key: not served or key != served.key, lineage.keys_through_edits()
    )
    if withdrawn := folder.rolled_back().intersection(unserved):
        subject = "It" if lineage.key in withdrawn else "The model that it edits"
        found.append(f"{subject} was rolled back.")
    elif served and step.get("against") != served.key:
        found.append(f"It was not compared with the model in service, {_named(served)}.")
    elif served and step["verdict"] != "ok":
        found.append(f"{verdict}, and it takes 'ok' to replace {_named(served)}.")
    elif not served and not grounds.is_cleared:
        if step.get("student", {}).get("verdict", "ok") != "ok":
            found.append(f"{verdict}, and a student takes 'ok' to go into service.")
        elif step["verdict"] not in ("ok", grounds.require):
            found.append(f"{verdict}, and it takes {grounds.require!r} to go into service.")
        elif step.get("held"):
            found.append("It was held when it was made, and no labels have cleared it since.")
    return found


def due_point(folder: ServingFolder, lineage: Lineage) -> Step | None:
    """The one whose promise a model must keep: asked for since, in service, or inherited."""
    served = folder.in_service() if folder.exists else None
    steps = served.steps if served else []
    own = lineage.points_since(steps)
    # What was asked before the promise in service, or was rolled back, is no longer wanted.
    since = max((step["date"] for step in steps if step.get("asked")), default="")
    withdrawn = folder.rolled_back() if served else set()
    asks = (step for step in own if step.get("asked") and step["date"] >= since)
    points = [step["point"] for step in asks if step["key"] not in withdrawn]
    points += [lineage.naming(step["point"], steps) for step in steps[-1:] if "point" in step]
    return next(iter([*points, *(step["point"] for step in own)]), None)


def owed_point(folder: ServingFolder, lineage: Lineage) -> Step | None:
    """That point, unless the model keeps its promise."""
    due, own = due_point(folder, lineage), lineage.last.get("point")
    is_kept = due and own and OperatingPoint.of(due).promise == OperatingPoint.of(own).promise
    return None if is_kept else due


def _all_objections(folder: ServingFolder, model: ModelFolder, grounds: Grounds) -> list[str]:
    found = objections(folder, model.lineage, model.architecture.class_names, grounds)
    return found + [_NO_POINT] * bool(owed_point(folder, model.lineage))


def classes_to_keep(served: Version, lineage: Lineage) -> list[str]:
    """Those in service, as the candidate's own edits have renamed or retired them."""
    edits = lineage.edits_since(served.steps)
    return list(dict.fromkeys(filter(None, (renamed(name, edits) for name in served.class_names))))


def promote(
    folder: ServingFolder,
    model: ModelFolder,
    grounds: Grounds,
    kind: str = FORMATS[0],
    int8_images: np.ndarray | None = None,
) -> Decision:
    """Exports a model as the next version, unless something speaks against it.

    With `int8_images`, which are pixels of its size, it is exported in eight bits.
    """
    if (found := _all_objections(folder, model, grounds)) and not grounds.force:
        return Decision({}, found)
    sweep(folder.path)
    with contextlib.ExitStack() as stack:
        roles = _roles(model)
        drafts = {role: stack.enter_context(scratch(folder.path / "export")) for role in roles}
        twin = stack.enter_context(scratch(folder.path / "export"))
        entry = _entry(folder, model, grounds, is_forced=bool(found))
        for role, draft in drafts.items():
            _write(folder, model, {"format": kind, "role": role or None}, entry, draft, int8_images)
        with locked(folder):
            # Writing takes a while, in which another run may have come first.
            if grounds.labels is None and not grounds.force:
                folder.require_own(model.lineage)
            if (found := _all_objections(folder, model, grounds)) and not grounds.force:
                return Decision({}, found)
            _keep_copy(folder, model)
            earlier = folder.in_service()
            channels = {role: _channel(role, kind) for role in roles}
            by_channel = {channels[role]: draft for role, draft in drafts.items()}
            if kind == FORMATS[0] and (GENERALIST in roles or folder.versions(GENERALIST)):
                # Once F2L has been here, both folders get every model.
                shutil.copytree(drafts[roles[0]], twin, copy_function=link_or_copy)
                by_channel[MAIN if GENERALIST in roles else GENERALIST] = twin
            owner = {"name": model.lineage.name, "id": model.lineage.id}
            versions = publish(folder, by_channel, owner, entry | {"forced": bool(found)})
    warn_if_weaker(earlier.steps if earlier else [], model.lineage.runs)
    return Decision({role: versions[channel].path for role, channel in channels.items()})


def newest_exports(folder: ServingFolder, model: ModelFolder) -> dict[str, Path]:
    """The SavedModels of the model in service, by role."""
    return {role: each.path for role in _roles(model) for each in folder.versions(role)[-1:]}


def _roles(model: ModelFolder) -> tuple[str, ...]:
    return ROLES if model.has(SPECIALIST) and not model.is_distilled else (MAIN,)


def _named(version: Version) -> str:
    return repr(str(version.path))


def _channel(role: str, kind: str) -> str:
    if kind == FORMATS[0]:
        return role
    return f"{role}/{kind}" if role == SPECIALIST else kind


def _entry(
    folder: ServingFolder, model: ModelFolder, grounds: Grounds, is_forced: bool
) -> dict[str, Any]:
    step, served = model.lineage.last, folder.in_service()
    evidence = {"verdict": step["verdict"], "in_service_before": served and served.name}
    return {
        "date": now(),
        "action": "export" if grounds.labels is None else "promote",
        "run": step.get("run"),
        "path": relative(model.path, folder.path),
        "key": model.lineage.key,
        "lineage": model.lineage.id,
        "evidence": evidence | ({} if grounds.labels is None else {"labels": grounds.labels}),
        "forced": is_forced,
    }


def _write(
    folder: ServingFolder,
    model: ModelFolder,
    form: dict[str, Any],
    entry: Mapping[str, Any],
    draft: Path,
    int8_images: np.ndarray | None,
) -> None:
    told = {name: entry[name] for name in ("date", "action", "evidence", "forced")}
    record = record_of(model) | {"export": form | told}
    predictor = (
        model.predictor(SPECIALIST) if form["role"] == SPECIALIST else model.served_predictor()
    )
    try:
        write_package(predictor, record, draft, int8_images)
    except (tf.errors.OpError, OSError) as error:
        cause = str(getattr(error, "message", error)).strip().splitlines()[-1][-200:]
        raise OSError(f"cannot export to {str(folder.path)!r}: {cause}") from error


def _keep_copy(folder: ServingFolder, model: ModelFolder) -> None:
    """So that the model in service outlasts its run's folder. F2L's images stay out."""
    copy = folder.path / MODEL_COPIES / model.lineage.key
    if (copy / MANIFEST).is_file():
        return
    with replacing(copy) as draft:
        draft.mkdir()
        for name in model.file_names - {IMAGE_MEMORY}:
            transfer = link_or_copy if name in (BACKBONE_FILE, STUDENT_FILE) else shutil.copyfile
            transfer(model.path / name, draft / name)
