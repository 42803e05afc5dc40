"""The folder of numbered exports. TF Serving watches its SavedModels."""

import contextlib
import json
import os
import re
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

import filelock
import tensorflow as tf

from cidatf.config import FORMATS, PathLike, is_withheld
from cidatf.errors import InputError, some, warn
from cidatf.model.lineage import Lineage, now
from cidatf.model.model import Model
from cidatf.model.record import record_of
from cidatf.service.formats.package import CLASS_NAMES, asset, write_package
from cidatf.storage.atomic import commit, read_record, scratch, sweep, write_json

GENERALIST, SPECIALIST = ROLES = ("generalist", "specialist")
_OWNER = "lineage.json"
# TensorFlow reads a model's path as a pattern of file names.
_WILDCARDS = re.compile(r"[][*?]" if os.name == "nt" else r"[][*?\\]")


class ExportFolder:
    """It belongs to one lineage, and gets each of its deployable models as the next version.

    Once F2L has exported here, `generalist/` gets every one of them too. Each other format has a
    folder of its own, with its own numbers.
    """

    def __init__(self, export_dir: PathLike | None, lineage: Lineage) -> None:
        """Checks that the lineage may export here."""
        path = Path(export_dir or Path("savedmodels", _WILDCARDS.sub("_", lineage.name)))
        self.path, self.lineage = path, lineage
        # The classes whose loss from service needs no warning.
        self.known_losses = {old for run in lineage.runs for old in run.get("changes", ())}
        if _WILDCARDS.search(str(path)):
            raise InputError(
                f"--export_dir: TensorFlow cannot load a model from {str(path)!r}, "
                "since the path holds one of [ ] * ? \\; choose another folder"
            )
        if not next(p for p in (path, *path.absolute().parents) if p.exists()).is_dir():
            raise InputError(f"--export_dir: {str(path)!r} is not a folder")
        self._require_ours()

    def _require_ours(self) -> None:
        owner = self.path / _OWNER
        if owner.exists() and "id" not in read_record(owner):
            raise InputError(
                f"--export_dir: {str(owner)!r} is damaged, so its exports may be another model's; "
                "choose another folder"
            )
        has_versions = any(_versions(self.path / role) for role in ("", *ROLES, *FORMATS))
        if read_record(owner)["id"] != self.lineage.id if owner.exists() else has_versions:
            raise InputError(
                f"--export_dir: {str(self.path)!r} holds the exports of an unrelated model; "
                "choose another folder, or pass --noexport"
            )

    def has_had(self, exports: Iterable[str]) -> bool:
        """Whether any of a run's recorded exports went here."""
        here = self.path.resolve()
        places = {here, here / GENERALIST}
        return (here / _OWNER).exists() and any(Path(e).resolve().parent in places for e in exports)

    def warn_of_dropped_classes(self, class_names: Sequence[str]) -> None:
        """Of those that the newest version serves, and that the next one would not."""
        for folder in (self.path, self.path / GENERALIST):
            newest = folder / str(max(_versions(folder), default=0))
            with contextlib.suppress(OSError, ValueError):
                served = json.loads(asset(newest, CLASS_NAMES).read_bytes())
                if dropped := [n for n in served if n not in {*class_names, *self.known_losses}]:
                    self.known_losses.update(dropped)
                    warn(
                        f"{str(newest)!r} serves {some(dropped)}, which this model lacks, so its "
                        "export takes them out of service. To keep them, go on from the run that "
                        "added them, or choose another --export_dir"
                    )

    def add(
        self, model: Model, lineage: Lineage, role: str, require: str, kind: str = FORMATS[0]
    ) -> Path:
        """Exports as the next version under `role`. A server never sees half of one."""
        record = record_of(model.classifier.architecture, lineage)
        is_forced = is_withheld(record["verdict"], require, force=False)
        record["export"] = {
            "format": kind,
            "role": role or None,
            "date": now(),
            "forced": is_forced,
        }
        sweep(self.path)
        with scratch(self.path / "export") as draft, scratch(self.path / "export") as twin:
            try:
                write_package(model.predictor, record, draft)
            except (tf.errors.OpError, OSError) as error:
                cause = str(getattr(error, "message", error)).strip().splitlines()[-1][-200:]
                raise OSError(f"cannot export to {str(self.path)!r}: {cause}") from error
            with filelock.FileLock(self.path / ".lock"):
                # Another run may have taken the folder while this one trained.
                self._require_ours()
                write_json(self.path / _OWNER, {"name": self.lineage.name, "id": self.lineage.id})
                if kind != FORMATS[0]:
                    return self._publish(draft, f"{role}/{kind}" if role == SPECIALIST else kind)
                if role != SPECIALIST:
                    self.warn_of_dropped_classes(model.class_names)
                if role == GENERALIST or (not role and _versions(self.path / GENERALIST)):
                    shutil.copytree(draft, twin, copy_function=_link)
                    self._publish(twin, "" if role else GENERALIST)
                return self._publish(draft, role)

    def _publish(self, draft: Path, role: str) -> Path:
        folder = self.path / role
        folder.mkdir(parents=True, exist_ok=True)
        return commit(draft, folder / str(max(_versions(folder), default=0) + 1))


def _link(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:  # Not every disk has hard links.
        shutil.copyfile(source, target)


def newest_version(folder: Path) -> Path | None:
    return folder / str(max(versions)) if (versions := _versions(folder)) else None


def _versions(folder: Path) -> list[int]:
    return [int(child.name) for child in folder.glob("*") if child.name.isdecimal()]
