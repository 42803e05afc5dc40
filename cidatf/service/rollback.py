"""Puts an earlier version back in service, by copying it. Imports no TensorFlow."""

import contextlib
import shutil
from pathlib import Path

from cidatf.errors import InputError, some
from cidatf.model.lineage import now
from cidatf.reports.promise import warn_if_weaker
from cidatf.service.digests import require_whole
from cidatf.service.folder import CHANNELS, GENERALIST, RECORD, Entry, ServingFolder, Version, asset
from cidatf.service.publishing import link_or_copy, locked, publish
from cidatf.storage.atomic import scratch, sweep, write_json


def roll_back(folder: ServingFolder, number: int | None) -> tuple[Version, Version]:
    """Returns the version that was restored, and its copy, which is now the highest."""
    meant = folder.in_service()
    with locked(folder), contextlib.ExitStack() as stack:
        sweep(folder.path)
        if (served := folder.in_service()) is None:
            raise InputError(f"--model: {str(folder.path)!r} has no model in service")
        if served != meant:
            raise InputError(
                f"version {served.number} went into service while this rollback waited, so "
                "nothing was changed. Look at `cidatf inspect`, and run it again if you mean that"
            )
        wanted = _previous(served) if number is None else _numbered(served, number)
        withdrawn = [v.key for v in folder.versions(served.channel) if v.number > wanted.number]
        evidence = {"restores": wanted.name, "withdraws": sorted({*withdrawn} - {wanted.key})}
        change = {"date": now(), "action": "rollback", "evidence": evidence, "forced": False}
        drafts = {}
        for channel, version in _exports_of(wanted).items():
            require_whole(version)
            drafts[channel] = stack.enter_context(scratch(folder.path / "export"))
            _copy(version, change, drafts[channel])
        copy = publish(folder, drafts, {}, wanted.entry() | change)[wanted.channel]
    warn_if_weaker(served.steps, wanted.steps)
    return wanted, copy


def _previous(served: Version) -> Version:
    if version := served.folder.previous():
        return version
    raise InputError(
        f"--model: {str(served.folder.path)!r} has no earlier model to go back to; "
        "`cidatf inspect` lists its versions, and --to picks one"
    )


def _numbered(served: Version, number: int) -> Version:
    versions = {each.number: each for each in served.folder.versions(served.channel)}
    if number not in versions:
        raise InputError(f"--to: there is no version {number}; there are {some(versions, 20)}")
    if versions[number].key == served.key:
        raise InputError(f"--to: the model of version {number} is the one in service")
    return versions[number]


def _exports_of(wanted: Version) -> dict[str, Version]:
    """What to copy into each channel that has moved on from this model, if it has an export."""
    found = {wanted.channel: wanted}
    for channel in CHANNELS:
        versions = wanted.folder.versions(channel)
        own = [version for version in versions if version.key == wanted.key]
        # The generalist's folder mirrors the watched one, which may be older than it.
        own = own or [wanted] * (channel == GENERALIST)
        if own and versions and versions[-1].key != wanted.key:
            found.setdefault(channel, own[-1])
    return found


def _copy(version: Version, change: Entry, draft: Path) -> None:
    shutil.copytree(version.path, draft, copy_function=link_or_copy)
    if record := version.record:
        write_json(asset(draft, RECORD), record | {"export": record["export"] | change})
