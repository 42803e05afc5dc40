"""Commands for the user to run next. Their paths are quoted for a shell."""

import os
import shlex
from pathlib import Path

from cidatf.config.values import Data, PathLike, is_path


def command(name: str, **flags: PathLike | None) -> str:
    words = (f"--{flag}={shlex.quote(os.fspath(value))}" for flag, value in flags.items() if value)
    return " ".join(["cidatf", name, *words])


def drift_command(serving_folder: Path) -> str:
    return command("drift", model=serving_folder, images="NEW_IMAGES")


def place_of(data: Data, data_dir: PathLike | None, placeholder: str = "IMAGES") -> PathLike:
    """What a later command must be given for the same images."""
    return Path(data_dir or "", data) if is_path(data) else placeholder
