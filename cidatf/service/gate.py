"""The one way into service. Every command that exports a model passes through `promote`."""

import contextlib
import dataclasses
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cidatf.config.values import FORMATS
from cidatf.model.folder import ModelFolder
from cidatf.model.lineage import now
from cidatf.model.manifest import BACKBONE_FILE, IMAGE_MEMORY, MANIFEST, STUDENT_FILE
from cidatf.model.record import record_of
from cidatf.reports.promise import warn_if_weaker
from cidatf.service.folder import (
    GENERALIST,
    MAIN,
    MODEL_COPIES,
    ROLES,
    SPECIALIST,
    ServingFolder,
)
from cidatf.service.publishing import link_equal_files, link_or_copy, locked, publish
from cidatf.storage.atomic import relative, replacing, scratch, sweep


@dataclasses.dataclass(frozen=True)
class Grounds:
    """How a model was judged.

    Attributes:
        against: The key of the model that was in service then.
        evidence, action: For the history. Only a "promote" may replace an unrelated model.
    """

    against: str | None
    objections: Sequence[str]
    evidence: Mapping[str, Any]
    force: bool = False
    action: str = "export"


@dataclasses.dataclass(frozen=True)
class Admission:
    """The new versions by role, which for a CIDA model is "", or else why the model is held."""

    exports: Mapping[str, Path]
    objections: Sequence[str] = ()
    is_forced: bool = False


def promote(
    folder: ServingFolder,
    model: ModelFolder,
    grounds: Grounds,
    kind: str = FORMATS[0],
    int8_images: np.ndarray | None = None,
) -> Admission:
    """Exports a model as the next version, unless something speaks against it.

    With `int8_images`, which are pixels of its size, it is exported in eight bits.
    """
    if (found := grounds.objections) and not grounds.force:
        return Admission({}, found)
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
            if grounds.action != "promote" and not grounds.force:
                folder.require_own(model.lineage)
            earlier = folder.in_service()
            if (earlier.key if earlier else None) not in (grounds.against, model.lineage.key):
                found = [*found, "Another model has gone into service meanwhile."]
            if found and not grounds.force:
                return Admission({}, found)
            _keep_copy(folder, model)
            for draft in drafts.values():
                link_equal_files(draft, folder)
            channels = {role: _channel(role, kind) for role in roles}
            by_channel = {channels[role]: draft for role, draft in drafts.items()}
            if kind == FORMATS[0] and (GENERALIST in roles or folder.versions(GENERALIST)):
                # Once F2L has been here, both folders get every model.
                shutil.copytree(drafts[roles[0]], twin, copy_function=link_or_copy)
                by_channel[MAIN if GENERALIST in roles else GENERALIST] = twin
            owner = {"name": model.lineage.name, "id": model.lineage.id}
            versions = publish(folder, by_channel, owner, entry | {"forced": bool(found)})
    warn_if_weaker(earlier.steps if earlier else [], model.lineage.runs)
    exports = {role: versions[channel].path for role, channel in channels.items()}
    return Admission(exports, is_forced=bool(found))


def newest_exports(folder: ServingFolder, model: ModelFolder) -> dict[str, Path]:
    """The SavedModels of the model in service, by role."""
    return {role: each.path for role in _roles(model) for each in folder.versions(role)[-1:]}


def _roles(model: ModelFolder) -> tuple[str, ...]:
    return ROLES if model.has(SPECIALIST) and not model.is_distilled else (MAIN,)


def _channel(role: str, kind: str) -> str:
    if kind == FORMATS[0]:
        return role
    return f"{role}/{kind}" if role == SPECIALIST else kind


def _entry(
    folder: ServingFolder, model: ModelFolder, grounds: Grounds, is_forced: bool
) -> dict[str, Any]:
    step, served = model.lineage.last, folder.in_service()
    return {
        "date": now(),
        "action": grounds.action,
        "run": step.get("run"),
        "path": relative(model.path, folder.path),
        "key": model.lineage.key,
        "lineage": model.lineage.id,
        "evidence": {**grounds.evidence, "in_service_before": served and served.name},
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
    # A model that stays held needs no TensorFlow.
    import tensorflow as tf

    from cidatf.service.formats.package import write_package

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
        link_equal_files(draft, folder)
