"""Where a lineage's store lies, and what its domains are called."""

import os
from collections.abc import Iterable
from pathlib import Path

from cidatf.config.values import PathLike
from cidatf.data.domain import Domain
from cidatf.data.location import Location, locate
from cidatf.examples.store import ExampleStore
from cidatf.model.lineage import Lineage
from cidatf.storage.ownership import is_taken

# Folders of these names are a part of the domain above them.
_PARTS = {"images", "train", "test", "val", "valid", "validation", "labeled", "unlabeled"}


def store_of(lineage: Lineage, serving: Path, recorded: Iterable[Path]) -> ExampleStore:
    """The one that it has, or else a free place: examples/NAME beside savedmodels/NAME."""
    is_usual = serving.resolve().parent.name == "savedmodels"
    project = Path(os.path.relpath(serving.resolve().parent.parent)) if is_usual else Path()
    name = serving.resolve().name if is_usual else lineage.name
    places = [project / "examples" / each for each in (name, f"{name}-{lineage.id[:8]}")]
    for store in map(ExampleStore, (*recorded, *places)):
        if store.owner == lineage.id:
            return store
    first = ExampleStore(places[0])
    is_free = first.owner is None and (first.exists or not is_foreign(first.path))
    return first if is_free else ExampleStore(places[1])


def is_foreign(place: Path) -> bool:
    """Whether something lies there that is no store. A lock may be a starting one's."""
    if place.is_dir():
        names = {child.name for child in place.iterdir()} - {".lock"}
        return bool(names) and not ExampleStore(place).exists
    return is_taken(place)


def domain_name(images: Domain, place: str, data_dir: PathLike | None) -> str | None:
    """That of its folder, its file of arrays, or the folder that holds the files of its list."""
    location = locate("images", place, data_dir) if place else None
    if location and location.scheme != "file":
        return location.name + _variant(location)
    path = Path(location.name).resolve() if location else None
    files = [each.absolute().parent for each in images.pictures if isinstance(each, Path)]
    if files and not (path and path.is_dir()):
        path = Path(os.path.commonpath(files))
        # All of them may be of one class.
        path = path.parent if images.labels is not None and path.name in images.labels else path
    if path is None:
        return None
    names = (path.stem if path.is_file() else path.name, *(p.name for p in path.parents))
    name = next((name for name in names if name.lower() not in _PARTS), None)
    # SQLite takes no name that is not text.
    return name and (name + _variant(location)).encode(errors="replace").decode()


def _variant(location: Location | None) -> str:
    """One file may hold several domains, as its splits or by turning its images."""
    if location is None:
        return ""
    split = location.split if location.split and location.split.lower() not in _PARTS else None
    turned = f"rotate={location.options['rotate']}" if "rotate" in location.options else None
    return "".join(f"@{part}" for part in (split, turned) if part)
