"""Turns finished drafts into versions, so that a server never sees half of one."""

import contextlib
import json
import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

from cidatf.service.folder import HISTORY, MAIN, OWNER, Entry, ServingFolder, Version
from cidatf.storage.atomic import commit, read_record, replacing, write_json
from cidatf.storage.locks import FileLock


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
    lines = [json.dumps(each) + "\n" for each in (*folder.history(), entry | {"exports": names})]
    # A number is spent before it is used, since TF Serving ignores new files under an old one.
    write_json(folder.path / OWNER, {**owner, **stored, "numbers": numbers})
    # All that takes room is written first, so a full disk changes nothing.
    with replacing(folder.path / HISTORY) as history:
        history.write_text("".join(lines), encoding="utf-8")
        for channel, version in versions.items():
            version.path.parent.mkdir(parents=True, exist_ok=True)
            commit(drafts[channel], version.path)
    return versions
