"""Deletes the old versions of a serving folder, when a user asks for that. The history stays."""

import re
from collections.abc import Collection
from pathlib import Path

from cidatf.errors import some, warn
from cidatf.model.manifest import BACKBONE_FILE, MANIFEST, STUDENT_FILE
from cidatf.service.digests import own_files
from cidatf.service.folder import CHANNELS, HISTORY, MODEL_COPIES, ServingFolder, Version
from cidatf.service.publishing import history_text, locked
from cidatf.storage.atomic import read_record, scratch, write_text

# Of an earlier release, which listed no export's files.
_EXPORTED = re.compile(
    r"(saved_model|fingerprint)\.pb|variables/variables\.[\w-]+|assets\.extra/tf_serving_\w+"
    r"|(assets/)?(model|class_names|unknown|decisions)\.json|README\.md|model\.(keras|tflite|onnx)"
)


def keep_newest(folder: ServingFolder, count: int) -> list[str]:
    """Returns the names of the versions that are gone. A rollback still finds its model."""
    with locked(folder):
        write_text(folder.path / HISTORY, history_text(folder.history()))
        needed = {each.key for each in (folder.in_service(), folder.previous()) if each}
        deleted = []
        for versions in map(folder.versions, CHANNELS):
            newest = {version.key: version for version in versions}
            for version in versions[:-count]:
                is_needed = version.key in needed and newest[version.key] == version
                if not is_needed and _deleted(version.path, _files_of(version)):
                    deleted.append(version.name)
        named = {version.key for channel in CHANNELS for version in folder.versions(channel)}
        for key in {entry["key"] for entry in folder.history()} - named:
            copy = folder.path / MODEL_COPIES / key
            if parts := read_record(copy / MANIFEST).get("sha256"):
                _deleted(
                    copy, {MANIFEST, BACKBONE_FILE, STUDENT_FILE, *(f"{p}.npz" for p in parts)}
                )
    return deleted


def _names_in(path: Path) -> list[str]:
    return [file.relative_to(path).as_posix() for file in path.rglob("*") if not file.is_dir()]


def _files_of(version: Version) -> Collection[str]:
    return own_files(version.path) or [*filter(_EXPORTED.fullmatch, _names_in(version.path))]


def _deleted(path: Path, ours: Collection[str]) -> bool:
    if foreign := [name for name in _names_in(path) if name not in ours]:
        warn(f"{str(path)!r} stays, since cidatf did not write its {some(foreign)}")
        return False
    # A server sees it whole, or not at all.
    with scratch(path) as hidden:
        path.rename(hidden)
    return True
