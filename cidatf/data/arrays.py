"""Images held in arrays: in memory, or in .npz, .npy, .h5, .mat and LIBSVM files."""

import math
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from cidatf.data.domain import Domain, objects
from cidatf.data.files import class_name
from cidatf.data.matlab import LIBSVM_SUFFIXES, load_libsvm, load_mat
from cidatf.errors import InputError, some

SUFFIXES = (".npz", ".npy", ".h5", ".hdf5", ".mat", *LIBSVM_SUFFIXES)
_IMAGE_KEYS = ("x", "images", "image", "data")
_LABEL_KEYS = ("y", "labels", "label", "target", "targets")
_CHANNELS = (1, 3, 4)
_LOADERS: dict[str, Callable[[Path], dict[str, Any]]] = {
    ".npy": lambda path: {"x": np.load(path)},
    ".mat": load_mat,
    **dict.fromkeys(LIBSVM_SUFFIXES, load_libsvm),
}


def from_arrays(origin: str, images: Any, labels: Any = None, names: Any = None) -> Domain:
    """Makes a domain of images (one array, or a list of arrays of any sizes) and labels."""
    if not len(images):
        raise InputError(f"{origin} holds no image")
    if isinstance(images, list) and len({np.shape(image) for image in images}) > 1:
        pixels = objects([_as_pixels(origin, np.asarray(image)[None])[0] for image in images])
    else:
        pixels = _as_pixels(origin, np.asarray(images))
    ids = objects([f"{origin}#{index}" for index in range(len(pixels))])
    return Domain(origin, pixels, ids, label_names(origin, labels, len(pixels), names))


def label_names(origin: str, labels: Any, count: int, names: Any = None) -> np.ndarray | None:
    """The class name of each of `count` images, if there are labels."""
    if labels is None:
        return None
    named = _as_names(origin, np.asarray(labels), names)
    if len(named) != count:
        raise InputError(f"{origin} has {count} images but {len(named)} labels")
    return named


def _as_pixels(origin: str, array: np.ndarray) -> np.ndarray:
    if array.ndim == 2 and (side := math.isqrt(array.shape[1])) ** 2 == array.shape[1]:
        array = array.reshape(-1, side, side)
    if array.ndim == 3:
        # No batch of grey images is so narrow.
        is_one_image = array.shape[2] in _CHANNELS and array.shape[1] > max(_CHANNELS)
        array = array[None] if is_one_image else array[..., None]
    if array.ndim == 4 and array.shape[3] not in _CHANNELS:
        array = array.transpose(0, 2, 3, 1) if array.shape[1] in _CHANNELS else array[0, 0]
    if array.ndim != 4 or array.dtype.kind not in "buif" or not array.size:
        raise InputError(
            f"{origin}: expected numbers shaped (images, height, width[, channels]), "
            f"got {array.dtype} of another shape"
        )
    if array.dtype == np.uint8:
        return array
    low, high = float(array.min()), float(array.max())
    # The margin admits the overshoot of resized images.
    for floor, ceiling in ((0, 1), (-1, 1), (0, 255)):
        if floor - 0.01 <= low and high <= ceiling * 1.01:
            scaled = (array.astype(np.float32) - floor) * (255 / (ceiling - floor))
            return np.rint(scaled).clip(0, 255).astype(np.uint8)
    raise InputError(f"{origin}: expected pixels in 0..1, -1..1 or 0..255, got {low:g}..{high:g}")


def _as_names(origin: str, labels: np.ndarray, names: Any) -> np.ndarray:
    if labels.ndim == 2:
        labels = labels[:, 0] if labels.shape[1] == 1 else labels.argmax(axis=1)
    if labels.dtype.kind == "f" and np.isfinite(labels).all() and (labels % 1 == 0).all():
        labels = labels.astype(int)
    if labels.ndim != 1 or labels.dtype.kind == "f":
        raise InputError(f"{origin}: expected a name or a whole number as each image's label")
    if names is not None and labels.dtype.kind in "iu":
        if labels.min() < 0 or labels.max() >= len(names):
            raise InputError(f"{origin}: some labels are not among its {len(names)} class names")
        labels = np.asarray(names)[labels]
    texts = (item.decode() if isinstance(item, bytes) else str(item) for item in labels.tolist())
    return objects([class_name(text) for text in texts])


def read_arrays(path: Path, labeled: bool, split: str | None, usual_split: str) -> Domain:
    """Reads `split` or, if none is named, the file's only images or else its `usual_split`."""
    try:
        if load := _LOADERS.get(path.suffix.lower()):
            return _read_split(path, load(path), labeled, split, usual_split)
        if path.suffix.lower() == ".npz":
            with np.load(path) as archive:
                return _read_split(path, archive, labeled, split, usual_split)
        with h5py.File(path) as file:
            keys: list[str] = []
            file.visit(keys.append)
            arrays = {key: file[key] for key in keys if isinstance(file[key], h5py.Dataset)}
            return _read_split(path, arrays, labeled, split, usual_split)
    except InputError:
        raise
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"cannot read {str(path)!r}: {error}") from error


def _read_split(
    path: Path, arrays: Mapping[str, Any], labeled: bool, split: str | None, usual_split: str
) -> Domain:
    keys = {key.lower().replace("/", "_"): key for key in arrays}

    def find(kinds: tuple[str, ...], part: str) -> Any:
        spellings = [s.strip("_") for k in kinds for s in (f"{k}_{part}", f"{part}_{k}")]
        return next((np.asarray(arrays[keys[s]]) for s in spellings if s in keys), None)

    for part in [split.lower()] if split else ["", usual_split]:
        if (images := find(_IMAGE_KEYS, part)) is not None:
            labels = find(_LABEL_KEYS, part) if labeled else None
            origin = f"{path}@{part}" if part else str(path)
            return from_arrays(origin, images, labels, find(("class_names",), ""))
    raise InputError(
        f"{str(path)!r} has no images for the split {split or usual_split!r}: expected an array "
        f"such as 'x' or 'x_{split or usual_split}', found {some(arrays)}"
    )
