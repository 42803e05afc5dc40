"""Writes that appear whole or not at all, and digests that show whether they still are."""

import contextlib
import errno
import functools
import hashlib
import json
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cidatf.storage.locks import FileLock

_LARGE_FILE_BYTES = 50_000_000
# A folder that is being replaced lies for an instant under this, followed by its own name.
_OLD = ".old-"
_DRAFT = re.compile(r"(\.cidatf-[0-9a-f]{12})\..*", re.DOTALL)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)


def sweep(folder: Path) -> None:
    """Removes the drafts of killed runs. A live run holds the lock of each of its own.

    A folder that one had moved aside comes back, unless its successor is in place.
    """
    drafts = [match for path in folder.glob(".cidatf-*") if (match := _DRAFT.fullmatch(path.name))]
    for stem in {match[1] for match in drafts}:
        # Another user's draft may be beyond reach.
        with contextlib.suppress(OSError), FileLock(folder / f"{stem}.lock", timeout=0):
            for path in folder.glob(f"{stem}.*"):
                _put_back(path)
                _remove(path)


def _put_back(path: Path) -> None:
    name = path.name.partition(_OLD)[2]
    if name and path.exists() and not path.with_name(name).exists():
        path.rename(path.with_name(name))


@contextlib.contextmanager
def scratch(beside: Path, ending: str | None = None) -> Iterator[Path]:
    """Yields an unused hidden path on the same disk, and removes whatever is left there."""
    beside.parent.mkdir(parents=True, exist_ok=True)
    stem = f".cidatf-{uuid.uuid4().hex[:12]}"
    endings = ending or f".draft{beside.suffix}", ".lock"
    path, lock = (beside.with_name(stem + end) for end in endings)
    try:
        with FileLock(lock):
            try:
                yield path
            finally:
                _put_back(path)
                _remove(path)
    finally:
        lock.unlink(missing_ok=True)


def _flush(path: Path) -> None:
    # Windows opens no folder, and syncs only what is open for writing.
    if os.name == "posix" or path.is_file():
        descriptor = os.open(path, os.O_RDONLY if os.name == "posix" else os.O_RDWR)
        try:
            os.fsync(descriptor)
        except OSError as error:
            # Some shared disks sync no folder.
            if error.errno not in (errno.EINVAL, errno.ENOTSUP):
                raise
        finally:
            os.close(descriptor)


def commit(draft: Path, path: Path, aside: Path | None = None) -> Path:
    """Renames a draft once it is on the disk, so that a power cut leaves no empty file.

    A folder that is in its way is moved `aside` at the last moment.
    """
    for part in (*(draft.rglob("*") if draft.is_dir() else ()), draft):
        _flush(part)
    if aside:
        path.rename(aside)
    draft.replace(path)
    _flush(path.parent)
    return path


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields where to write a file or folder, which replaces `path` once it is complete.

    A link stays, and what it points to is replaced. An error names `path`, and not the draft.
    """
    real = path.resolve()
    try:
        sweep(real.parent)
        with scratch(real) as draft, contextlib.ExitStack() as stack:
            yield draft
            aside = None
            if real.exists() and real.is_dir() == draft.is_dir():
                shutil.copymode(real, draft)
                if real.is_dir():
                    aside = stack.enter_context(scratch(real, _OLD + real.name))
            commit(draft, real, aside)
    except OSError as error:
        raise OSError(f"cannot write {str(path)!r}: {error.strerror or error}") from error


def is_stream(path: Path) -> bool:
    """A pipe or a device, as /dev/stdout is whatever it leads to. It cannot be replaced."""
    is_named = re.fullmatch(r"/dev/(std\w+|fd/\d+)|/proc/\w+/fd/\d+", str(path))
    return bool(is_named) or (path.exists() and not path.is_file())


def write_text(path: Path, text: str) -> None:
    data = text.encode(errors="surrogateescape")
    if is_stream(path):
        with path.open("ab") as stream:
            stream.write(data)
    else:
        with replacing(path) as draft:
            draft.write_bytes(data)


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False) + "\n")


def read_record(path: Path) -> dict[str, Any]:
    """A JSON object, or an empty one where the file is missing or damaged."""
    try:
        record = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    return record if isinstance(record, dict) else {}


def file_digest(path: Path) -> str:
    """A large file, as a backbone is, is read once for as long as it stays unchanged."""
    status = path.stat()
    if status.st_size < _LARGE_FILE_BYTES:
        return _digest(path)
    return _kept_digest(path.resolve(), status.st_ino, status.st_size, status.st_ctime_ns)


@functools.lru_cache(maxsize=64)
def _kept_digest(path: Path, *state: int) -> str:
    return _digest(path)


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def relative(path: Path, start: Path) -> str:
    """As a record holds it, so that the two may be moved together."""
    try:
        return os.path.relpath(path.resolve(), start.resolve())
    except ValueError:  # Windows has no way from one drive to another.
        return str(path.resolve())
