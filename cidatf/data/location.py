"""Parses a place to read from: `PATH@split[start:stop]@option=value`."""

import dataclasses
import os
import re
import textwrap
from pathlib import Path

from cidatf.config.shared import ReadingConfig
from cidatf.config.values import PathLike, is_path
from cidatf.data.names import on_disk
from cidatf.errors import InputError

_SCHEMES = ("tfds", "demo")
_OPTIONS = ("root", "names", "part", "thin", "each", "sample", "rotate")
_SELECTOR = re.compile(r"(?P<split>[\w-]*)(?:\[(?P<start>-?\d+%?)?:(?P<stop>-?\d+%?)?\])?")


class MissingDataError(InputError):
    """A data flag names a path that does not exist."""


@dataclasses.dataclass(frozen=True)
class Location:
    """A file, folder or named data set, and the part of it that is meant."""

    name: str
    scheme: str = "file"
    split: str | None = None
    start: str | None = None
    stop: str | None = None
    options: dict[str, str] = dataclasses.field(default_factory=dict)

    def rows(self, size: int) -> slice:
        def row(bound: str | None) -> int | None:
            if bound is None:
                return None
            return size * int(bound[:-1]) // 100 if bound.endswith("%") else int(bound)

        return slice(row(self.start), row(self.stop))


def locate(flag: str, text: PathLike, data_dir: PathLike | None) -> Location:
    """Parses a flag's value, and checks that its path exists."""
    text = os.fspath(text)
    if not text:
        raise InputError(f"--{flag} is empty")
    parts = text.split("@")
    scheme, _, name = parts[0].partition(":")
    if scheme in _SCHEMES and name:
        return _select(flag, Location(name, scheme), parts[1:])
    # A path may itself hold an @, so the longest one that exists is meant.
    for length in range(len(parts), 0, -1):
        path = on_disk(Path(data_dir or "", Path("@".join(parts[:length])).expanduser()))
        # Unlike Path.exists, it takes long selectors for a name that is not there.
        if os.path.exists(path):  # noqa: PTH110
            return _select(flag, Location(str(path)), parts[length:])
    hint = " (relative paths are looked up under --data_dir)" if data_dir else ""
    raise MissingDataError(f"--{flag}: {str(path)!r} does not exist{hint}")


def locate_all(config: ReadingConfig) -> list[Location]:
    """Every path among a job's data. A missing one is refused with the job's hint."""
    try:
        paths = ((flag, data) for flag, data in config.given_data() if is_path(data))
        return [locate(flag, path, config.data_dir) for flag, path in paths]
    except InputError as error:
        hint = textwrap.wrap(config.data_hint or "", 100, break_on_hyphens=False)
        raise type(error)("\n".join([str(error), *hint])) from None


def _select(flag: str, location: Location, selectors: list[str]) -> Location:
    for selector in selectors:
        option, _, value = selector.partition("=")
        if option in _OPTIONS and value:
            location = dataclasses.replace(location, options={**location.options, option: value})
        elif selector and (match := _SELECTOR.fullmatch(selector)):
            location = dataclasses.replace(
                location,
                split=match["split"] or location.split,
                start=match["start"] or location.start,
                stop=match["stop"] or location.stop,
            )
        else:
            raise InputError(
                f"--{flag}: cannot read '@{selector}'; expected a split and slice such as "
                f"@train[:1000], or one of @{'=, @'.join(_OPTIONS)}="
            )
    return location
