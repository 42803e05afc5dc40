"""A researcher's own function, named in a flag as FILE.py:FUNCTION."""

import hashlib
import runpy
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from cidatf.errors import InputError

_FLAGS = ("method", "alignment")


def file_of(value: str) -> Path | None:
    file = Path(value.rpartition(":")[0])
    return file if file.suffix == ".py" else None


def load(flag: str, value: str) -> Callable[..., Any]:
    """Runs the file. An error in it keeps its traceback."""
    file, _, name = value.rpartition(":")
    function = runpy.run_path(file).get(name)
    if not callable(function):
        raise InputError(f"--{flag}: {file!r} defines no function {name!r}")
    return function


def digests(settings: Mapping[str, Any]) -> list[str]:
    """Of the files that the settings name, since an edit makes another method."""
    files = (file_of(settings.get(flag, "")) for flag in _FLAGS)
    return [hashlib.sha256(file.read_bytes()).hexdigest() for file in files if file]
