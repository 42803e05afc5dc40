"""`rollback`: puts an earlier model back in service."""

from pathlib import Path

from cidatf.config.using import RollbackConfig
from cidatf.errors import InputError, warn
from cidatf.reports.commands import command
from cidatf.service.folder import CHANNELS, ServingFolder
from cidatf.service.rollback import roll_back


def run_rollback(config: RollbackConfig) -> Path:
    folder = ServingFolder(Path(config.model))
    if not folder.exists:
        raise InputError(f"--model: {config.model!r} is no serving folder, as savedmodels/NAME is")
    restored, copy = roll_back(folder, config.to)
    for newest in (version for channel in CHANNELS for version in folder.versions(channel)[-1:]):
        if newest.key != copy.key:
            warn(f"{str(newest.path)!r} is still another model: this one has no such export")
    if not config.quiet:
        print(f"Service  Version {restored.number} is back in service, as {copy.path}.")
        print(f"Next     {command('inspect', model=folder.path)}")
    return copy.path
