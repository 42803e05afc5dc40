"""Finds the images under a folder, and their classes."""

import os
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from cidatf import limits
from cidatf.config.values import IMAGE_SUFFIXES
from cidatf.data.domain import Domain, objects
from cidatf.data.files import is_image
from cidatf.data.names import NO_LABEL, class_name
from cidatf.errors import InputError, some, warn

_LEFT_BY_SYSTEMS = ("__macosx", "thumbs.db", "desktop.ini")
_SPLITS = {"train", "training", "val", "valid", "validation", "dev", "eval", "test", "testing"}
_GOOD_PARTS = {"good", "ok", "normal", "pass"}
_OF_LABELS = (".json", ".csv", ".tsv", ".xml", ".yaml", ".yml")


def read_folder(folder: Path, labeled: bool) -> Domain:
    """Lists the images under a folder. The first level below it names their classes."""
    paths, others = [], Counter[str]()
    for path in files_under(folder, _refuse):
        if is_image(path):
            paths.append(path)
        else:
            others[path.suffix.lower() or "no extension"] += 1
        if len(paths) > limits.MOST_IMAGES:
            break
    limits.require_within(repr(str(folder)), len(paths), limits.MOST_IMAGES, "images or more")
    if not paths:
        raise InputError(f"{str(folder)!r} holds no image ({', '.join(IMAGE_SUFFIXES)})")
    labels = _folder_labels(folder, paths) if labeled else None
    if count := others.total():
        kinds = some(suffix for suffix, _ in others.most_common())
        warn(f"{str(folder)!r}: passed over {count:,} file{'s' * (count > 1)} of the kinds {kinds}")
    return Domain(str(folder), objects(paths), objects([str(path) for path in paths]), labels)


def files_under(folder: Path, on_error: Callable[[OSError], None] | None = None) -> Iterator[Path]:
    """In order, through links, and without what a file manager hides."""
    for parent, folders, names in os.walk(folder, followlinks=True, onerror=on_error):
        folders[:] = sorted(n for n in folders if _is_shown(n) and not _loops(Path(parent, n)))
        yield from (Path(parent, name) for name in sorted(names) if _is_shown(name))


def _refuse(error: OSError) -> None:
    raise error


def _is_shown(name: str) -> bool:
    return not name.startswith(".") and name.lower() not in _LEFT_BY_SYSTEMS


def _loops(folder: Path) -> bool:
    """Whether it is a link to a folder through which it was reached, or to one above those."""
    if not folder.is_symlink():
        return False
    target = folder.resolve()
    return any(parent.resolve().is_relative_to(target) for parent in folder.parents)


def _folder_labels(folder: Path, paths: list[Path]) -> np.ndarray:
    depth = len(folder.parts)
    below = [path.parts[depth:] for path in paths]
    if folder.name.lower() in _GOOD_PARTS and all(len(parts) == 1 for parts in below):
        return objects([class_name(folder.name)] * len(paths))
    for path, parts in zip(paths, below, strict=True):
        if len(parts) == 1:
            raise InputError(f"{str(path)!r} has no label: put it in a folder named for its class")
    # Office's archives put the classes in a lone folder `images`.
    if all(len(parts) > 2 and parts[0] == "images" for parts in below):
        folder, below = folder / "images", [parts[1:] for parts in below]
    classes = [parts[0] for parts in below]
    used = sorted(set(classes))
    _refuse_roots(folder, used, is_nested=any(len(parts) > 2 for parts in below))
    for child in sorted(folder.iterdir()):
        is_passed_over = child.name.startswith((".", "__")) or not child.is_dir() or _loops(child)
        if child.name not in (*used, NO_LABEL) and not is_passed_over:
            raise InputError(f"the class folder {str(child)!r} holds no image")
    return objects([class_name(name) for name in classes])


def _refuse_roots(folder: Path, children: list[str], is_nested: bool) -> None:
    """The root of a data set holds folders of images that are no classes."""
    splits = [name for name in children if name.lower() in _SPLITS]
    if len(splits) > 1 or (splits == children and is_nested):
        split = next((name for name in splits if name.lower().startswith("train")), splits[0])
        raise InputError(
            f"{str(folder)!r} holds the splits {some(splits)}: name one, as {folder / split}. "
            "If those are its classes, give a list of 'path,label' rows"
        )
    files = sorted(file for file in folder.iterdir() if file.suffix.lower() in _OF_LABELS)
    if len(children) == 1 and children[0].lower() not in _GOOD_PARTS and files:
        raise InputError(
            f"{str(folder)!r} holds one folder of images, whose labels seem to be in "
            f"{files[0].name!r}. Give them as a CSV file of 'path,label' rows, or with a folder "
            "for each class"
        )
