"""Writes that appear whole or not at all, and digests that show whether they still are."""

import contextlib
import hashlib
import json
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any


@contextlib.contextmanager
def scratch(beside: Path) -> Iterator[Path]:
    """Yields an unused hidden path on the same disk, and removes whatever is left there."""
    beside.parent.mkdir(parents=True, exist_ok=True)
    path = beside.with_name(f".{uuid.uuid4().hex[:8]}.{beside.name}")
    try:
        yield path
    finally:
        if path.is_dir():
            shutil.rmtree(path)
        path.unlink(missing_ok=True)


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields where to write a file or folder, which replaces `path` once it is complete."""
    with scratch(path) as draft, scratch(path) as old:
        yield draft
        try:
            if draft.is_dir() and path.is_dir():
                path.rename(old)
            draft.replace(path)
        finally:
            if old.exists() and not path.exists():
                old.rename(path)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False) + "\n")


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
