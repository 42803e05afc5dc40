"""Finds a list's images by the ends of their paths, wherever the list was written."""

import functools
import itertools
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from urllib.parse import unquote

from cidatf import limits
from cidatf.data.files import is_image
from cidatf.data.folders import files_under
from cidatf.data.names import class_name, on_disk
from cidatf.errors import InputError

# Label Studio's two forms. It puts eight random digits before the name of an upload.
_SERVED = re.compile(r".*/data/(?:local-files/\?d=|upload/(?:\d+/)?(?=([0-9a-f]{8}-)))(?P<path>.+)")
_URL = re.compile(r"\w+://(?P<path>[^?]+).*")

# Whether a file is the one that a row means, by the row's checksum.
Proof = Callable[[Path], bool]


def as_path(entry: str) -> Path:
    address = _SERVED.fullmatch(entry) or _URL.fullmatch(entry)
    return Path((unquote(address["path"]) if address else entry).replace("\\", "/"))


def _as_uploaded(name: str) -> str:
    """As Django stores it, after the random digits."""
    return re.sub(r"[^-\w.]", "", class_name(name).replace(" ", "_"))


def _parts(path: Path) -> tuple[str, ...]:
    """The last first."""
    return tuple(class_name(part) for part in path.parts[::-1])


class Ends:
    """Files, by the ends of their paths. A name may lack its suffix."""

    def __init__(self, files: Iterable[Path], preferred: Sequence[Path] = ()) -> None:
        """Of two that end alike, one under a `preferred` folder wins."""
        self._preferred = [folder.absolute() for folder in preferred]
        self._by_name: dict[str, list[Path]] = defaultdict(list)
        self._by_upload: dict[str, list[Path]] = defaultdict(list)
        self._folders = set()
        for file in files:
            self._folders.add(class_name(file.parent.name))
            for name in {file.name, file.stem}:
                self._by_name[class_name(name)].append(file)
            self._by_upload[_as_uploaded(file.name)].append(file)

    def best(
        self, entry: str, more: Iterable[Path] = (), proof: Proof | None = None
    ) -> Path | None:
        """The one, of these and of `more` files, that shares most of the entry's end."""
        name, *folders = _parts(as_path(entry)) or [""]
        named = self._by_name.get(name, [])
        if not named and (served := _SERVED.fullmatch(entry)) and served[1]:
            named = self._by_upload.get(_as_uploaded(name.removeprefix(served[1])), [])
        files = [*{file.resolve(): file for file in (*more, *named)}.values()]
        if proof and (proven := next(filter(proof, files), None)):
            return proven

        def shared(file: Path) -> int:
            pairs = zip(_parts(file.absolute().parent), folders, strict=False)
            return len([*itertools.takewhile(lambda pair: pair[0] == pair[1], pairs)])

        def rank(file: Path) -> tuple[int, bool]:
            return shared(file), any(map(file.absolute().is_relative_to, self._preferred))

        first, *others = sorted(files, key=rank, reverse=True) or [Path()]
        # Where cats/ is at hand, cats/1.jpg is missing, and is not dogs/1.jpg.
        if not files or (not shared(first) and self._folders.intersection(folders[:1])):
            return None
        if others and rank(others[0]) == rank(first):
            raise InputError(
                f"{entry[:300]!r} may be {str(first)!r} or {str(others[0])!r}: add its folder, or "
                "name the images' folder as LIST@root=FOLDER"
            )
        return first


class Finder:
    """Takes a path as it stands under one of the `bases`, or else looks under the `searched`.

    The last of those is the list's own folder, and any before it are the command's.

    Attributes:
        guesses: Entries and their files, where the two name different folders.
    """

    def __init__(self, bases: Sequence[Path], searched: Sequence[Path]) -> None:
        self._bases, self._searched = list(bases), searched
        self.guesses: list[tuple[Path, Path]] = []
        self._moved = functools.cache(self._moved_folders)

    def find(self, entry: str, proof: Proof | None = None) -> Path | None:
        listed = as_path(entry)
        for base in self._bases:
            if _is_file(base / listed):
                # One base serves a whole list.
                self._bases = [base]
                return on_disk(base / listed)
        has_folder = listed.parent.parts and any(
            _holds_images(b / listed.parent) for b in self._bases
        )
        if has_folder and is_image(listed) and not proof:
            # Its folder is in place, so a file that ends alike is another image.
            return None
        nearby = (on_disk(folder / listed.name) for folder in self._moved(listed.parent.parts))
        moved = list(filter(_is_file, nearby))
        if proof and (proven := next(filter(proof, moved), None)):
            # So a sheet that has moved with its project costs no walk through any folder.
            return proven
        found = self._ends.best(entry, moved, proof)
        if not found or found in moved or (proof and proof(found)):
            return found
        # june/ok/1.jpg is not july/ok/1.jpg, unless july/ was named.
        own = [
            found.absolute(),
            *(found.relative_to(s) for s in self._searched if found.is_relative_to(s)),
        ]
        pairs = (zip(_parts(each)[1:], _parts(listed)[1:], strict=False) for each in own)
        if any(all(b in (a, "..") for a, b in each) for each in pairs):
            return found
        # All of a relative path was meant. The start of another is that of some other machine.
        if not listed.is_absolute() and ":" not in entry:
            return None
        self.guesses.append((listed, found))
        return found

    def _moved_folders(self, parts: tuple[str, ...]) -> list[Path]:
        """Where a folder lies if it has moved along with the list, or with the working folder."""
        homes = {
            home for each in (*self._searched, Path()) for home in (each, *each.absolute().parents)
        }
        ends = [Path(*parts[start:]) for start in range(1, len(parts))]
        return sorted(home / end for home in homes for end in ends if _is_folder(home / end))

    @functools.cached_property
    def _ends(self) -> Ends:
        files = filter(is_image, itertools.chain.from_iterable(map(files_under, self._searched)))
        return Ends(itertools.islice(files, limits.MOST_IMAGES), self._searched[:-1])


def _holds_images(folder: Path) -> bool:
    return _is_folder(folder) and any(map(is_image, folder.iterdir()))


def _is_file(path: Path) -> bool:
    try:
        return on_disk(path).is_file()
    except OSError:  # Too long a name.
        return False


def _is_folder(path: Path) -> bool:
    return os.path.isdir(path)  # noqa: PTH112, since Path.is_dir fails on too long a name
