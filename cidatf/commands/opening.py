"""Opens what --model names: a run, or the model in service of a serving folder."""

import dataclasses
import os
from pathlib import Path
from typing import Any

from cidatf.config.learning import RunConfig
from cidatf.config.values import PathLike
from cidatf.errors import InputError, warn
from cidatf.model.folder import ModelFolder
from cidatf.model.manifest import MANIFEST, METRICS
from cidatf.model.reading import stated_range
from cidatf.results import HELD, IN_SERVICE
from cidatf.service.folder import SPECIALIST, ServingFolder, Version, version_at
from cidatf.storage.atomic import read_record


@dataclasses.dataclass(frozen=True)
class Opened:
    """A model, with the version that it was named by if that was not its run."""

    folder: ModelFolder
    version: Version | None = None

    @property
    def run(self) -> Path:
        return self.folder.path.parent

    @property
    def first_run(self) -> Path | None:
        """Where the run that made it lies, or lay."""
        model = self.version.folder.run_of(self.version.key) if self.version else self.folder.path
        return model and Path(os.path.normpath(model / ".."))

    @property
    def own_run(self) -> Path | None:
        """That folder, if it still holds this model's run."""
        if not (run := self.first_run) or not (metrics := read_record(run / METRICS)):
            return None
        key = metrics.get("service", {}).get("key")
        return run if key == self.folder.lineage.key or not (key or self.version) else None

    @property
    def home(self) -> ServingFolder | None:
        """The serving folder that it has been to."""
        return self.version.folder if self.version else self.recorded_folder

    @property
    def service(self) -> dict[str, Any]:
        """What its run's metrics say of its way into service."""
        record = {} if self.version else read_record(self.run / METRICS).get("service", {})
        return record if record.get("key") == self.folder.lineage.key else {}

    @property
    def is_cleared(self) -> bool:
        """Whether it has passed the gate, so that no verdict or hold weighs on it any more."""
        return bool(self.version) or self.service.get("status") == IN_SERVICE

    @property
    def recorded_folder(self) -> ServingFolder | None:
        """The serving folder that its run went to."""
        if "folder" not in self.service:
            return None
        return ServingFolder(Path(os.path.relpath((self.run / self.service["folder"]).resolve())))

    def serving_folder(self, export_dir: PathLike | None) -> ServingFolder:
        if self.version and not export_dir:
            return self.version.folder
        if self.folder.is_distilled and not export_dir and (recorded := self.recorded_folder):
            # The usual one may be serving its teacher.
            return recorded
        return ServingFolder.of(export_dir, self.folder.lineage)

    @property
    def names_specialist(self) -> bool:
        return self.version is not None and self.version.channel.startswith(SPECIALIST)

    def as_parent(self, force: bool) -> "Opened":
        # Alone, --force would put the child into service too.
        return self.usable(force, "--force with --noexport")

    def usable(self, force: bool, flags: str = "--force") -> "Opened":
        """Keeps a failed model from being taken for a good one."""
        if self.folder.lineage.last["verdict"] == "failed" and not (force or self.is_cleared):
            raise InputError(
                f"--model: the verdict on {str(self.folder.path)!r} was 'failed'; "
                f"`cidatf promote` can clear it by labels, and {flags} uses it anyway"
            )
        return self

    def warn_unless_sound(self) -> None:
        verdict, name = self.folder.lineage.last["verdict"], str(self.run)
        if self.service.get("status") == HELD:
            warn(f"{name!r} is held, and is not the model in service; its verdict is {verdict!r}")
        elif verdict == "failed" and not self.is_cleared:
            warn(f"the verdict on {name!r} was 'failed'")


def has_model_copy(version: Version) -> bool:
    return (version.model_copy / MANIFEST).is_file()


def open_version(version: Version, only_served: bool = False) -> ModelFolder:
    if not has_model_copy(version):
        run = version.entry()["run"]
        raise InputError(
            f"--model: {str(version.path)!r} holds only an export, as those of earlier releases "
            f"do. Name its run{f' {run!r}' if run else ''}, or give that once more to "
            f"`cidatf export{'' if run else ' --force'}`"
        )
    images_in = version.folder.run_of(version.key) or version.model_copy
    return ModelFolder(version.model_copy, images_in, only_served)


def open_model(
    path: PathLike, pixel_range: str | None = None, flag: str = "model", only_served: bool = False
) -> Opened:
    """`pixel_range` is the flag's value."""
    try:
        version = version_at(path)
        folder = (
            open_version(version, only_served) if version else ModelFolder(path, None, only_served)
        )
    except InputError as error:
        raise InputError(str(error).replace("--model", f"--{flag}", 1)) from error
    return Opened(folder.with_range(stated_range(pixel_range)), version)


def open_to_look(path: PathLike, pixel_range: str | None, flag: str = "model") -> Opened:
    """For a command that may well be meant to find out what is wrong with a model."""
    opened = open_model(path, pixel_range, flag)
    if opened.names_specialist:
        raise InputError(
            f"--{flag}: {str(path)!r} is a specialist, which only `predict` uses; "
            "name its serving folder for the generalist"
        )
    opened.warn_unless_sound()
    return opened


def open_parent(config: RunConfig) -> Opened | None:
    if config.model is None:
        return None
    return open_model(config.model, config.pixel_range).as_parent(config.force)
