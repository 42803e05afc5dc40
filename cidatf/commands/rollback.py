"""`rollback`: puts an earlier model back in service."""

import contextlib
import os
from pathlib import Path

from cidatf.config.using import RollbackConfig
from cidatf.errors import InputError, warn
from cidatf.model.manifest import METRICS
from cidatf.reports.commands import command, drift_command
from cidatf.reports.standing import restate
from cidatf.results import HELD, IN_SERVICE, NOT_EXPORTED
from cidatf.service.folder import CHANNELS, ServingFolder
from cidatf.service.rollback import roll_back
from cidatf.storage.atomic import read_record


def run_rollback(config: RollbackConfig) -> Path:
    folder = ServingFolder(Path(config.model))
    if not folder.exists:
        raise InputError(f"--model: {config.model!r} is no serving folder, as savedmodels/NAME is")
    restored, copy = roll_back(folder, config.to)
    for key in folder.history()[-1]["evidence"]["withdraws"]:
        _restate_run(folder, key, HELD, ["It was rolled back."])
    _restate_run(folder, copy.key, IN_SERVICE, [])
    for newest in (version for channel in CHANNELS for version in folder.versions(channel)[-1:]):
        if newest.key != copy.key:
            warn(f"{str(newest.path)!r} is still another model: this one has no such export")
    if not config.quiet:
        print(f"Service  Version {restored.number} is back in service, as {copy.path}.")
        print(f"Next     {command('inspect', model=folder.path)}")
    return copy.path


def _restate_run(folder: ServingFolder, key: str, status: str, reasons: list[str]) -> None:
    """In its metrics and its report, if the run still lies where it was and can be written to."""
    if (model := folder.run_of(key)) is None:
        return
    run = Path(os.path.normpath(model / ".."))
    service = (metrics := read_record(run / METRICS)).get("service", {})
    if service.get("key") == key and service["status"] != NOT_EXPORTED:
        step = command("promote", model=run, images="NEW_IMAGES", export_dir=folder.path)
        step = step if reasons else drift_command(folder.path)
        service |= {"status": status, "reasons": reasons, "forced": False}
        service |= {"comparison": {}, "way_out": [f"Next     {step}"]}
        with contextlib.suppress(OSError):
            restate(run, metrics, step)
