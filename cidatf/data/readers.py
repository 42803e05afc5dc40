"""Turns whatever a data flag or argument holds into a `Domain`."""

import dataclasses
import math
import os
import re
import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from cidatf.config.values import Data, PathLike, is_path
from cidatf.data import arrays, datasets, files, folders, lists
from cidatf.data.arrays import Scale
from cidatf.data.domain import Domain, named_groups, objects
from cidatf.data.location import Location, locate
from cidatf.data.names import JUNK, NO_LABEL, check_spellings, on_disk, respelled
from cidatf.data.ranges import PixelRange
from cidatf.errors import InputError, some, warn


def read(
    flag: str,
    data: Data,
    *,
    labeled: bool,
    data_dir: PathLike | None = None,
    seed: int = 0,
    renames: Mapping[str, str] | None = None,
    label_column: str | None = None,
    known: Collection[str] = (),
    pixel_range: PixelRange | None = None,
    image_folders: Sequence[Path] = (),
    is_colour: bool = False,
) -> Domain:
    """Reads the value of `--flag`. Unless `labeled`, only `@thin` and `@each` see labels.

    `known` are the classes of the model that the images are for, and `pixel_range` is its range.
    """
    location = locate(flag, data, data_dir) if is_path(data) else None
    # A source is a whole set, whatever its size. A batch in memory to predict never is one.
    whole_from = {"source": 0, "images": Scale.whole_from if location else math.inf}
    scale = Scale(pixel_range, whole_from.get(flag, Scale.whole_from), is_colour)
    try:
        if location:
            options = location.options
            wanted = (
                labeled or bool({"thin", "each"} & options.keys()),
                options.get("root"),
                options.get("names"),
            )
            listing = lists.ListOptions(
                *wanted,
                label_column,
                flag in ("shots", "labels"),
                known,
                image_folders,
                # Only `review` reads them so, for the rows that were skipped.
                skips_missing=flag == "labels" and not labeled,
            )
            domain = _read_location(location, listing, "test" if "test" in flag else "train", scale)
            domain = _select(domain, location, seed, pixel_range)
        else:
            domain = _read_memory(flag, data, labeled, data_dir, scale)
        if labeled:
            domain = _respelled(domain, renames or {}, known)
        if labeled and flag == "source":
            domain = domain.take(domain.required_labels() != JUNK)
    except (InputError, OSError) as error:
        raise InputError(f"--{flag}: {error}") from error
    origin = f"--{flag}" + (f"={data}" if location else "")
    labels, places = domain.labels if labeled else None, [os.fspath(data) if location else ""]
    return dataclasses.replace(
        domain, origin=origin, labels=labels, places=objects(places * len(domain))
    )


def _respelled(domain: Domain, renames: Mapping[str, str], known: Collection[str]) -> Domain:
    is_blank = domain.required_labels() == NO_LABEL
    if NO_LABEL not in known and is_blank.any():
        warn(
            f"{domain.origin!r}: {is_blank.sum():,} images are marked {NO_LABEL}, and are left out"
        )
        if not (domain := domain.take(~is_blank)):
            raise InputError("no image has a label")
    labels = respelled(map(str, domain.required_labels()), renames, known)
    domain = dataclasses.replace(domain, labels=objects(labels))
    check_spellings(domain.class_names())
    return domain


def _read_memory(
    flag: str, data: Data, labeled: bool, data_dir: PathLike | None, scale: Scale
) -> Domain:
    if hasattr(data, "as_numpy_iterator"):
        return datasets.from_tf_dataset(flag, data, labeled, scale)
    is_pair = isinstance(data, tuple) and len(data) == 2 and not _is_picture(data[0])
    images, labels = data if is_pair else (data, None)
    labels = labels if labeled else None
    if isinstance(images, Iterator):
        images = list(images)
    if _is_picture(images):
        images = [images]
    if not hasattr(images, "__len__"):
        raise InputError(f"expected a path or images, got {type(images).__name__}")
    if not _is_picture(next(iter(images), None)):
        return arrays.from_arrays(flag, images, labels, scale=scale)
    pictures = [_picture(image, data_dir) for image in images]
    if not any(isinstance(picture, Path) for picture in pictures):
        return arrays.from_arrays(flag, pictures, labels, scale=scale)
    pictures = [p if isinstance(p, Path) else files.as_bytes(p, scale.settled) for p in pictures]
    ids = [str(p) if isinstance(p, Path) else f"{flag}#{i}" for i, p in enumerate(pictures)]
    names = arrays.label_names(flag, labels, len(pictures))
    return Domain(flag, objects(pictures), objects(ids), names)


def _is_picture(item: object) -> bool:
    return isinstance(item, Image.Image) or is_path(item)


def _picture(item: Data, data_dir: PathLike | None) -> Path | np.ndarray:
    if isinstance(item, Image.Image):
        return files.upright_values(item)
    if not is_path(item):
        raise InputError(f"expected paths or PIL images alone, got {type(item).__name__}")
    if not (path := on_disk(Path(data_dir or "", Path(item).expanduser()))).is_file():
        raise InputError(f"{str(path)!r} is not a file")
    return path


def _read_location(
    location: Location, listing: lists.ListOptions, usual_split: str, scale: Scale
) -> Domain:
    labeled = listing.labeled
    if location.scheme == "tfds":
        return datasets.read_tfds(location.name, location.split or usual_split, labeled, scale)
    if location.scheme == "demo":
        return datasets.read_demo(location.name, location.split or usual_split)
    path = Path(location.name)
    if path.is_dir():
        return folders.read_folder(path / (location.split or ""), labeled)
    if path.suffix.lower() in arrays.SUFFIXES:
        return arrays.read_arrays(path, labeled, location.split, usual_split, scale)
    if path.suffix.lower() in lists.SUFFIXES:
        return lists.read_list(path, listing, location.split, usual_split)
    if location.split:
        raise InputError(f"{str(path)!r} has no splits, so no {location.split!r}")
    if files.is_image(path):
        return Domain(str(path), objects([path]), objects([str(path)]))
    known = ", ".join(arrays.SUFFIXES + lists.SUFFIXES)
    raise InputError(f"{str(path)!r} is not a folder, an image, or a file of {known}")


def _select(domain: Domain, location: Location, seed: int, settled: PixelRange | None) -> Domain:
    whole = len(domain)
    domain = domain.take(location.rows(whole))
    if part := location.options.get("part"):
        if not (match := re.fullmatch(r"(\d+):(\d+)", part)):
            raise InputError(f"@part= takes percentages as in 0:70, got {part!r}")
        start, stop = (len(domain) * int(percent) // 100 for percent in match.groups())
        # One order for all parts, so that 0:70 and 70:100 share no image.
        groups = named_groups(domain)
        order = np.random.default_rng([seed, len(domain)]).permutation(groups.max(initial=-1) + 1)
        sizes = np.bincount(groups)[order]
        firsts = np.cumsum(sizes) - sizes
        domain = domain.take(np.isin(groups, order[(start <= firsts) & (firsts < stop)]))
    if shares := location.options.get("thin"):
        domain = _thinned(domain, shares, seed)
    if count := location.options.get("each"):
        domain = _of_each_class(domain, count, seed)
    if not len(domain):
        raise InputError(f"the slice leaves none of the {whole} images of {domain.origin!r}")
    sample, angles = location.options.get("sample"), location.options.get("rotate")
    rng = np.random.default_rng([seed, zlib.crc32(f"{location.split} {angles}".encode())])
    if sample:
        if not sample.isdecimal() or not 0 < int(sample) <= len(domain):
            raise InputError(f"@sample= takes a number from 1 to {len(domain)}, got {sample!r}")
        domain = domain.take(np.sort(rng.choice(len(domain), int(sample), replace=False)))
    if angles:
        if not (match := re.fullmatch(r"(-?\d+):(-?\d+)", angles)):
            raise InputError(f"@rotate= takes degrees as in 45:90, got {angles!r}")
        least, most = sorted(map(int, match.groups()))
        degrees = rng.uniform(least, most, len(domain))
        upright = (files.pixels_of(image, settled) for image in domain.images)
        rotated = [_rotate(*pair) for pair in zip(upright, degrees, strict=True)]
        domain = dataclasses.replace(domain, images=objects(rotated))
    return domain


def _thinned(domain: Domain, text: str, seed: int) -> Domain:
    kept, names = {}, domain.class_names()
    for name, _, percent in (pair.rpartition(":") for pair in text.split("+")):
        if name not in names or not percent.isdecimal():
            raise InputError(
                f"@thin= takes percentages of classes as in cat:10+dog:0, got {text!r}; "
                f"the classes are {some(names)}"
            )
        kept[name] = int(percent) / 100
    shares = [kept.get(label, 1) for label in domain.required_labels()]
    return domain.take(np.random.default_rng(seed).random(len(domain)) < shares)


def _of_each_class(domain: Domain, count: str, seed: int) -> Domain:
    if not count.isdecimal():
        raise InputError(f"@each= takes a number of images, got {count!r}")
    order = np.random.default_rng(seed).permutation(len(domain))
    labels = domain.required_labels()[order]
    rows = [order[labels == name][: int(count)] for name in domain.class_names()]
    return domain.take(np.sort(np.concatenate([order[:0], *rows])))


def _rotate(image: np.ndarray, degrees: float) -> np.ndarray:
    turned = files.picture_of(image).rotate(degrees, Image.Resampling.BILINEAR)
    return np.atleast_3d(np.asarray(turned))
