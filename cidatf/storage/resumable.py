"""A long file that grows under another name, and that a later command can take up again."""

import contextlib
import dataclasses
import json
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import filelock

from cidatf.errors import InputError
from cidatf.storage.atomic import commit
from cidatf.storage.locks import FileLock
from cidatf.storage.ownership import is_taken, refuse_foreign

Note = dict[str, Any]


@dataclasses.dataclass
class ResumableFile:
    """`NAME.unfinished` takes the parts, and `NAME.unfinished.log` a note on each whole one."""

    data: IO[bytes]
    log: IO[bytes]

    @classmethod
    @contextlib.contextmanager
    def opened(cls, path: Path) -> Iterator["ResumableFile"]:
        """It replaces `path` if the block ends without an error."""
        real = path.resolve()
        draft, log, lock = (Path(f"{real}.unfinished{end}") for end in ("", ".log", ".lock"))
        real.parent.mkdir(parents=True, exist_ok=True)
        try:
            held = FileLock(lock).acquire(timeout=0)
        except filelock.Timeout:
            raise InputError(f"--output: another command is writing {str(path)!r}") from None
        with held:
            try:
                _require_ours(draft, log)
                with log.open("a+b") as notes, draft.open("a+b") as data:
                    yield cls(data, notes)
                if real.exists():
                    shutil.copymode(real, draft)
                commit(draft, real)
                log.unlink()
            finally:
                lock.unlink(missing_ok=True)

    def notes(self) -> Iterator[Note]:
        """Of the parts that are whole. A kill may have cut the last note, or the data."""
        self.log.seek(0)
        size = os.fstat(self.data.fileno()).st_size
        for line in self.log:
            if line.endswith(b"\n") and (note := json.loads(line))["bytes"] <= size:
                yield note

    def keep(self, parts: int) -> None:
        """Drops all but so many of the first."""
        self.log.seek(0)
        last = b'{"bytes": 0}'
        for _ in range(parts):
            last = self.log.readline()
        self.log.truncate(self.log.tell())
        self.data.truncate(json.loads(last)["bytes"])

    def append(self, part: bytes, note: Note) -> None:
        self.data.write(part)
        self.data.flush()
        os.fsync(self.data.fileno())
        size = os.fstat(self.data.fileno()).st_size
        self.log.write(json.dumps({"bytes": size} | note).encode() + b"\n")
        self.log.flush()


def _require_ours(draft: Path, log: Path) -> None:
    if not is_taken(log):
        refuse_foreign([draft] * is_taken(draft), "output")
        return
    with log.open("rb") as notes:
        refuse_foreign([log] * (not b'{"bytes": '.startswith(notes.read(10))), "output")
