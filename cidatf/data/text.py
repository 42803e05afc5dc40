"""The lines of a text file."""

import json
from pathlib import Path

from cidatf import limits
from cidatf.errors import InputError


def read_lines(path: Path) -> list[str]:
    """UTF-8, or the UTF-16 that spreadsheets save as "Unicode text"."""
    name = repr(str(path))
    limits.require_within(name, path.stat().st_size, limits.MOST_TEXT_BYTES, "bytes")
    data = path.read_bytes()
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        raise InputError(f"{name} is not UTF-8 text: save it as UTF-8") from error
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    limits.require_within(name, text.count("\n") - 1, limits.MOST_IMAGES, "rows")
    return text.split("\n")
