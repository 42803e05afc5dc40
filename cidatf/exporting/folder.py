"""The folder of numbered SavedModels that TF Serving watches."""

import json
from pathlib import Path

import filelock

from cidatf.config import PathLike
from cidatf.errors import InputError
from cidatf.exporting.saved_model import write_saved_model
from cidatf.model.model import Model
from cidatf.storage.atomic import scratch, write_json
from cidatf.storage.model_folder import Lineage

_OWNER = "lineage.json"


class ExportFolder:
    """A folder that a server watches. It belongs to one lineage of models."""

    def __init__(self, export_dir: PathLike | None, lineage: Lineage) -> None:
        """Checks that the lineage may export here."""
        path = Path(export_dir or Path("savedmodels", lineage.name))
        self.path, self.lineage = path, lineage
        if not next(p for p in (path, *path.absolute().parents) if p.exists()).is_dir():
            raise InputError(f"--export_dir: {str(path)!r} is not a folder")
        if (path / _OWNER).is_file():
            foreign = json.loads((path / _OWNER).read_text(encoding="utf-8"))["id"] != lineage.id
        else:
            foreign = bool(_versions(path))
        if foreign:
            raise InputError(
                f"--export_dir: {str(path)!r} holds the exports of an unrelated model; "
                "choose another folder, or pass --noexport"
            )

    def add(self, model: Model, role: str = "") -> Path:
        """Exports as the next version under `role`. A server never sees half of one."""
        write_json(self.path / _OWNER, {"name": self.lineage.name, "id": self.lineage.id})
        folder = self.path / role
        with scratch(folder / "export") as draft:
            write_saved_model(model, draft)
            with filelock.FileLock(self.path / ".lock"):
                return draft.rename(folder / str(max(_versions(folder), default=0) + 1))


def _versions(folder: Path) -> list[int]:
    return [int(child.name) for child in folder.glob("*") if child.name.isdecimal()]
