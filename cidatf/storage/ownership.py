"""Keeps cidatf from replacing what it did not write."""

from collections.abc import Iterable
from pathlib import Path

from cidatf import limits
from cidatf.errors import InputError, some


def bears(file: Path, *marks: str) -> bool:
    """Whether a file holds every mark, or is empty, as after a power cut."""
    if not file.is_file():
        return False
    with file.open("rb") as stream:
        content = stream.read(limits.MOST_TEXT_BYTES)
    return not content or all(mark.encode() in content for mark in marks)


def is_taken(path: Path) -> bool:
    """An empty folder holds nothing that could be lost."""
    if path.is_dir():
        return any(not child.name.startswith(".cidatf-") for child in path.iterdir())
    return path.exists() or path.is_symlink()


def refuse_foreign(paths: Iterable[Path], flag: str = "output_dir") -> None:
    if foreign := list(paths):
        raise InputError(
            f"--{flag}: {some(foreign)} would be replaced, but cidatf did not write that, or "
            "it has been changed since; move it, or choose another folder"
        )
