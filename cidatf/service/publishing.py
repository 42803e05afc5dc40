"""Turns finished drafts into versions, so that a server never sees half of one."""

import contextlib
import filecmp
import json
import os
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from cidatf.service.folder import (
    CHANNELS,
    HISTORY,
    MAIN,
    MODEL_COPIES,
    OWNER,
    Entry,
    ServingFolder,
    Version,
)
from cidatf.storage.atomic import commit, read_record, replacing, write_json
from cidatf.storage.locks import FileLock

_LARGE_FILE_BYTES = 20_000


@contextlib.contextmanager
def locked(folder: ServingFolder) -> Iterator[None]:
    """Whoever holds it knows that the model in service stays so. It dies with the process."""
    with FileLock(folder.path / ".lock"):
        yield


def link_or_copy(source: str | Path, target: str | Path) -> None:
    try:
        os.link(source, target)
    except OSError:  # Not every disk has hard links.
        shutil.copyfile(source, target)


def link_equal_files(draft: Path, folder: ServingFolder) -> None:
    """Stores each large file once, by a hard link to an equal one that the folder has."""
    stored: dict[int, dict[int, Path]] = defaultdict(dict)
    places = [version.path for channel in CHANNELS for version in folder.versions(channel)]
    places += (folder.path / MODEL_COPIES).glob("[!.]*")
    for file in (file for place in places for file in place.rglob("*")):
        if file.is_file():
            stored[file.stat().st_size][file.stat().st_ino] = file
    for file in [*draft.rglob("*")]:
        if file.is_file() and (size := file.stat().st_size) >= _LARGE_FILE_BYTES:
            equal = (f for f in [*stored[size].values()][::-1] if filecmp.cmp(f, file, False))
            if twin := next(equal, None):
                file.unlink()
                link_or_copy(twin, file)


def history_text(entries: Iterable[Entry]) -> str:
    return "".join(json.dumps(entry) + "\n" for entry in entries)


def publish(
    folder: ServingFolder, drafts: Mapping[str, Path], owner: Mapping[str, str], entry: Entry
) -> dict[str, Version]:
    """Gives each channel's draft the next number there, under the lock, and adds to the history."""
    stored = read_record(folder.path / OWNER)
    numbers, versions = dict(stored.get("numbers", {})), {}
    # The watched channel comes last: until it has changed, a second try does all again.
    for channel in sorted(drafts, key=lambda channel: channel == MAIN):
        used = [numbers.get(channel, 0), *(each.number for each in folder.versions(channel))]
        numbers[channel] = max(used) + 1
        versions[channel] = Version(folder, channel, numbers[channel])
    names = [version.name for version in versions.values()][::-1]
    text = history_text([*folder.history(), entry | {"exports": names}])
    # A number is spent before it is used, since TF Serving ignores new files under an old one.
    write_json(folder.path / OWNER, {**owner, **stored, "numbers": numbers})
    # All that takes room is written first, so a full disk changes nothing.
    with replacing(folder.path / HISTORY) as history:
        history.write_text(text, encoding="utf-8")
        for channel, version in versions.items():
            version.path.parent.mkdir(parents=True, exist_ok=True)
            commit(drafts[channel], version.path)
    return versions
