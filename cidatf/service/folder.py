"""Reads a serving folder: its numbered versions, and the one in service. Imports no TensorFlow."""

import dataclasses
import functools
import json
import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from cidatf.config.values import FORMATS, PathLike
from cidatf.errors import InputError
from cidatf.model.lineage import Lineage, key_of
from cidatf.storage.atomic import read_record

GENERALIST, SPECIALIST = ROLES = ("generalist", "specialist")
# A channel is a folder of versions with its own numbers. TF Serving watches the first.
MAIN = ""
CHANNELS = (MAIN, *ROLES, *FORMATS[1:], *(f"{SPECIALIST}/{kind}" for kind in FORMATS[1:]))
OWNER, HISTORY, MODEL_COPIES = "lineage.json", "history.jsonl", "models"
RECORD, CLASS_NAMES, UNKNOWN_THRESHOLD = "model.json", "class_names.json", "unknown.json"
# TensorFlow reads a model's path as a pattern of file names.
_WILDCARDS = re.compile(r"[][*?]" if os.name == "nt" else r"[][*?\\]")

Entry = dict[str, Any]


def asset(export: Path, name: str) -> Path:
    """A SavedModel keeps such files apart."""
    return export / "assets" / name if (export / "saved_model.pb").is_file() else export / name


@dataclasses.dataclass(frozen=True)
class Version:
    """One export. It never changes once it has its number."""

    folder: "ServingFolder"
    channel: str
    number: int

    @property
    def name(self) -> str:
        return Path(self.channel, str(self.number)).as_posix()

    @property
    def path(self) -> Path:
        return self.folder.path / self.name

    @functools.cached_property
    def record(self) -> dict[str, Any]:
        """Empty for an export of the first release, which holds only its classes."""
        return read_record(asset(self.path, RECORD))

    @property
    def steps(self) -> list[dict[str, Any]]:
        return self.record.get("lineage", [])

    @property
    def key(self) -> str:
        return key_of(self.steps) if self.steps else f"version-{self.number}"

    @property
    def class_names(self) -> list[str]:
        try:
            return json.loads(asset(self.path, CLASS_NAMES).read_bytes())
        except (OSError, ValueError):
            raise InputError(f"{str(self.path)!r} is no whole export: delete or move it") from None

    @property
    def model_copy(self) -> Path:
        """Where the model folder behind it lies, unless an earlier release exported it."""
        return self.folder.path / MODEL_COPIES / self.key

    def entry(self) -> Entry:
        """What the history says of it, as far as the export itself tells."""
        export, last = self.record.get("export", {}), (self.steps or [{}])[-1]
        return {
            "date": export.get("date"),
            "action": export.get("action", "export"),
            "exports": [self.name],
            "run": last.get("run"),
            "key": self.key,
            "lineage": self.record.get("id"),
            "evidence": export.get("evidence", {"verdict": last.get("verdict")}),
            "forced": export.get("forced", False),
        }


@dataclasses.dataclass(frozen=True)
class ServingFolder:
    path: Path

    @classmethod
    def of(cls, export_dir: PathLike | None, lineage: Lineage) -> "ServingFolder":
        return cls(Path(export_dir or Path("savedmodels", _WILDCARDS.sub("_", lineage.name))))

    @property
    def exists(self) -> bool:
        return (self.path / OWNER).is_file()

    def versions(self, channel: str = MAIN) -> list[Version]:
        """The oldest first."""
        names = (child.name for child in (self.path / channel).glob("*"))
        return [Version(self, channel, n) for n in sorted(int(n) for n in names if n.isdecimal())]

    def in_service(self) -> Version | None:
        """The highest, as TF Serving has it. With no SavedModel, the latest in another format."""
        if versions := self.versions() or self.versions(GENERALIST):
            return versions[-1]
        newest = [version for kind in FORMATS[1:] for version in self.versions(kind)[-1:]]
        return max(newest, key=lambda version: version.entry()["date"] or "", default=None)

    def previous(self) -> Version | None:
        """What a rollback restores. A second goes further back, past what the first took out."""
        if (served := self.in_service()) is None:
            return None
        passed_over = self.rolled_back() | {served.key}
        return next(
            (v for v in self.versions(served.channel)[::-1] if v.key not in passed_over), None
        )

    def history(self) -> list[Entry]:
        """Every change, the oldest first."""
        return [*self.written_history(), *self.unwritten_history()]

    def written_history(self) -> list[Entry]:
        file = self.path / HISTORY
        try:
            lines = file.read_bytes().splitlines() if file.is_file() else []
            entries = [json.loads(line) for line in lines if line.strip()]
            if not all(entry["key"] and entry["exports"] for entry in entries):
                raise ValueError("an entry names no model")
        except (ValueError, LookupError, TypeError) as error:
            raise InputError(
                f"{str(file)!r} is damaged ({error}). Repair it, or move it away, so that "
                "cidatf can start a new history"
            ) from error
        return entries

    def unwritten_history(self) -> list[Entry]:
        """Of the versions of an earlier release, and of one whose run was killed as it went in."""
        named = {name for entry in self.written_history() for name in entry["exports"]}
        versions = (
            version for channel in (MAIN, *FORMATS[1:]) for version in self.versions(channel)
        )
        return [version.entry() for version in versions if version.name not in named]

    def has_had(self, key: str) -> bool:
        """Whether TF Serving was ever given this model."""
        exports = (name for e in self.history() if e["key"] == key for name in e["exports"])
        return any(name.isdecimal() for name in exports)

    def rolled_back(self) -> set[str]:
        """The keys of the models that were taken out of service, and have not come back."""
        keys: set[str] = set()
        for entry in self.history():
            keys = (keys | {*entry["evidence"].get("withdraws", ())}) - {entry["key"]}
        return keys

    def withdrawals(self, keys: Collection[str]) -> int:
        """How often one of these models, which is still out, has been rolled back.

        One that the model in service goes on from is not out.
        """
        steps = served.steps if (served := self.in_service()) else []
        out = self.rolled_back().intersection(keys) - {step.get("key") for step in steps}
        return sum(not out.isdisjoint(e["evidence"].get("withdraws", ())) for e in self.history())

    def run_of(self, key: str) -> Path | None:
        """The model folder that this model was copied from. It may be gone."""
        paths = [
            entry["path"] for entry in self.history() if entry["key"] == key and "path" in entry
        ]
        return self.path / paths[0] if paths else None

    def belongs_to(self, lineage: Lineage) -> bool:
        owners = {read_record(self.path / OWNER).get("id")}
        return lineage.id in owners | {entry["lineage"] for entry in self.history()}

    def require_usable(self) -> None:
        path, owner = self.path, self.path / OWNER
        if _WILDCARDS.search(str(path)):
            raise InputError(
                f"--export_dir: TensorFlow cannot load a model from {str(path)!r}, "
                "since the path holds one of [ ] * ? \\; choose another folder"
            )
        if not next(p for p in (path, *path.absolute().parents) if p.exists()).is_dir():
            raise InputError(f"--export_dir: {str(path)!r} is not a folder")
        if owner.exists() and "id" not in read_record(owner):
            raise InputError(
                f"--export_dir: {str(owner)!r} is damaged, so its exports may be another model's; "
                "choose another folder"
            )
        if not owner.exists() and any(map(self.versions, CHANNELS)):
            raise self._unrelated()

    def require_own(self, lineage: Lineage) -> None:
        self.require_usable()
        if self.exists and not self.belongs_to(lineage):
            raise self._unrelated(". Afterwards, `cidatf promote` can still replace that model")

    def _unrelated(self, advice: str = "") -> InputError:
        return InputError(
            f"--export_dir: {str(self.path)!r} holds the exports of an unrelated model; "
            f"choose another folder, or pass --noexport{advice}"
        )


def version_at(path: PathLike) -> Version | None:
    """The one that a path means: a version, or the newest of a serving folder or of a channel."""
    given = Path(path)
    if (folder := ServingFolder(given)).exists:
        if version := folder.in_service():
            return version
        raise InputError(f"--model: {str(given)!r} has no model in service")
    number = int(given.name) if given.name.isdecimal() else None
    place = given if number is None else given.parent
    for root in (place, *place.parents[:2]):
        folder, channel = ServingFolder(root), "/".join(place.relative_to(root).parts)
        if folder.exists and channel in CHANNELS:
            return next(
                (v for v in folder.versions(channel)[::-1] if number in (None, v.number)), None
            )
    return None
