"""The folder of `discover`. The user renames and fills its groups, and those are then theirs."""

import hashlib
import shutil
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from cidatf.data.files import picture_of
from cidatf.errors import InputError
from cidatf.storage.atomic import file_digest, read_record, replacing, write_json
from cidatf.storage.ownership import bears, is_taken, refuse_foreign


class PicksFolder:
    def __init__(self, path: Path) -> None:
        self.shots, self.page = path / "shots", path / "groups.html"
        self.members, self._ledger = path / "groups.json", path / ".picks.json"

    def require_free(self, overwrite: bool, inputs: np.ndarray) -> None:
        """`inputs` are the paths or pixels that the job reads."""
        if is_taken(self.shots) and not overwrite:
            raise InputError(
                f"--output_dir: {str(self.shots)!r} exists, and may hold your naming; "
                "choose another folder, or pass --overwrite"
            )
        inside = self.shots.resolve()
        if any(isinstance(i, Path) and i.resolve().is_relative_to(inside) for i in inputs):
            raise InputError(
                f"--output_dir: the new picks would replace --images, in {str(inside)!r}"
            )
        ours = {
            self.page: bears(self.page, "<title>Images of no known class</title>"),
            self.members: bears(self.members, '{\n  "group_01": [') or bears(self.members, "{}\n"),
            self.shots: self.shots.is_dir(),
        }
        refuse_foreign(path for path, is_ours in ours.items() if is_taken(path) and not is_ours)
        written = read_record(self._ledger)
        changed = (f for f, digest in self._files().items() if written.get(f) != digest)
        refuse_foreign(self.shots / file for file in changed)

    def write(self, picks: Mapping[str, Path | np.ndarray]) -> None:
        with replacing(self.shots) as draft:
            draft.mkdir()
            for group, image in picks.items():
                # Named for the group too, so that merging folders overwrites nothing.
                (draft / group).mkdir()
                if isinstance(image, Path):
                    shutil.copyfile(image, draft / group / f"{group}_{image.name}")
                else:
                    picture_of(image).save(draft / group / f"{group}.png")
        write_json(self._ledger, self._files())

    def _files(self) -> dict[str, str]:
        """Digests by name. A link counts by where it leads."""
        return {
            path.relative_to(self.shots).as_posix(): (
                file_digest(path) if path.is_file() else hashlib.sha256(bytes(path)).hexdigest()
            )
            for path in sorted(self.shots.rglob("*"))
            if (path.is_symlink() or not path.is_dir()) and path.name != ".DS_Store"
        }
