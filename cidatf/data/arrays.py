"""Images held in arrays: in memory, or in .npz, .npy, .h5, .mat and LIBSVM files."""

import contextlib
import dataclasses
import math
import zipfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from cidatf import limits
from cidatf.data import ranges
from cidatf.data.domain import Domain, objects
from cidatf.data.matlab import LIBSVM_SUFFIXES, load_libsvm, load_mat
from cidatf.data.names import class_name
from cidatf.data.ranges import PixelRange
from cidatf.errors import InputError, some

SUFFIXES = (".npz", ".npy", ".h5", ".hdf5", ".mat", *LIBSVM_SUFFIXES)
_IMAGE_KEYS = ("x", "images", "image", "data")
_LABEL_KEYS = ("y", "labels", "label", "target", "targets")
_CHANNELS = (1, 3, 4)
_COMPARED_ROWS = 200
_LOADERS: dict[str, Callable[[Path], dict[str, Any]]] = {
    ".npy": lambda path: {"x": np.load(path, mmap_mode="r")},
    ".mat": load_mat,
    **dict.fromkeys(LIBSVM_SUFFIXES, load_libsvm),
}


@dataclasses.dataclass(frozen=True)
class Scale:
    """How values that are not 8-bit become pixels.

    Attributes:
        settled: The range of the model, or of --pixel_range.
        whole_from: So many images or more are a whole set, which shows its own range.
        is_colour: Whether the model takes colour, so that three planes are one image.
    """

    settled: PixelRange | None = None
    whole_from: float = ranges.FEWEST_TO_SHOW_A_RANGE
    is_colour: bool = False

    def to_bytes(self, parts: list[np.ndarray]) -> tuple[list[np.ndarray], PixelRange | None]:
        """Of batches of images. Returns the range too, unless all are 8-bit or boolean."""
        deep = [p.reshape(len(p), -1) for p in parts if p.dtype not in (np.uint8, np.bool_)]
        found = None
        if deep:
            lows, highs = (
                np.concatenate([end(p, axis=1) for p in deep]) for end in (np.min, np.max)
            )
            found = ranges.of_arrays(lows, highs, self.settled, len(lows) >= self.whole_from)
        spans = {np.dtype(np.uint8): None, np.dtype(np.bool_): ranges.UNIT}
        return [s.to_bytes(p) if (s := spans.get(p.dtype, found)) else p for p in parts], found


def from_arrays(
    origin: str, images: Any, labels: Any = None, names: Any = None, scale: Scale | None = None
) -> Domain:
    """Makes a domain of images (one array, or a list of arrays of any sizes) and labels."""
    if not np.ndim(images[:1] if isinstance(images, list | tuple) else images) or not len(images):
        raise InputError(f"{origin} holds no image")
    limits.require_within(origin, len(images), limits.MOST_IMAGES, "images")
    scale = scale or Scale()
    kinds = {(np.shape(i), np.asarray(i).dtype) for i in images} if type(images) is list else ()
    batches = [np.asarray(i)[None] for i in images] if len(kinds) > 1 else [np.asarray(images)]
    if not kinds and (labels is None or len(labels) == 1) and _is_frame(batches[0], scale):
        batches = [batches[0][None]]
    shaped = [_as_batch(origin, batch) for batch in batches]
    try:
        parts, found = scale.to_bytes(shaped)
    except InputError as error:
        raise InputError(f"{origin}: {error}") from error
    pixels = objects([part[0] for part in parts]) if len(parts) > 1 else parts[0]
    ids = objects([f"{origin}#{index}" for index in range(len(pixels))])
    return Domain(origin, pixels, ids, label_names(origin, labels, len(pixels), names), None, found)


def label_names(origin: str, labels: Any, count: int, names: Any = None) -> np.ndarray | None:
    """The class name of each of `count` images, if there are labels."""
    if labels is None:
        return None
    named = _as_names(origin, np.asarray(labels), names)
    if len(named) != count:
        raise InputError(f"{origin} has {count} images but {len(named)} labels")
    return named


def _is_frame(array: np.ndarray, scale: Scale) -> bool:
    """Whether it is one image, and not a batch of flattened or of grey ones."""
    if array.ndim != 2 or array.dtype.kind not in "buif":
        return scale.is_colour and array.ndim == 3 and len(array) == 3 and array.shape[2] > 4
    if (side := math.isqrt(array.shape[1])) ** 2 != array.shape[1]:
        return min(array.shape) > max(_CHANNELS)
    if len(array) < side:
        return False
    # In a frame, a pixel is like the one in the next row. In a flattened image, that is `side` on.
    some_rows = array[len(array) // 2 :][:_COMPARED_ROWS].astype(float)
    below, further = np.diff(some_rows, axis=0), some_rows[:, side:] - some_rows[:, :-side]
    return bool(below.size and further.size and np.abs(below).mean() <= np.abs(further).mean())


def _as_batch(origin: str, array: np.ndarray) -> np.ndarray:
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
    return array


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


def read_arrays(
    path: Path, labeled: bool, split: str | None, usual_split: str, scale: Scale
) -> Domain:
    """Reads `split` or, if none is named, the file's only images or else its `usual_split`."""
    try:
        with _opened(path) as arrays:
            return _read_split(path, arrays, labeled, split, usual_split, scale)
    except InputError:
        raise
    except Exception as error:  # A damaged file fails anywhere in its library, in any way.
        raise InputError(f"cannot read {str(path)!r}: {error or type(error).__name__}") from error


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Mapping[str, Any]]:
    """The file's arrays by name. Each tells its `nbytes` before it is read."""
    if load := _LOADERS.get(path.suffix.lower()):
        yield load(path)
    elif path.suffix.lower() == ".npz":
        with zipfile.ZipFile(path) as archive:
            names = (name for name in archive.namelist() if name.endswith(".npy"))
            yield {name.removesuffix(".npy"): _Member(archive, name) for name in names}
    else:
        with h5py.File(path) as file:
            keys: list[str] = []
            file.visit(keys.append)
            yield {key: file[key] for key in keys if isinstance(file[key], h5py.Dataset)}


@dataclasses.dataclass(frozen=True)
class _Member:
    """An array in a .npz file."""

    archive: zipfile.ZipFile
    name: str

    @property
    def nbytes(self) -> int:
        headers = np.lib.format
        with self.archive.open(self.name) as file:
            is_first = headers.read_magic(file) == (1, 0)
            read = headers.read_array_header_1_0 if is_first else headers.read_array_header_2_0
            shape, _, dtype = read(file)
        return math.prod(shape) * dtype.itemsize

    def __array__(self, dtype: object = None, copy: object = None) -> np.ndarray:
        with self.archive.open(self.name) as file:
            return np.lib.format.read_array(file)


def _read_split(
    path: Path,
    arrays: Mapping[str, Any],
    labeled: bool,
    split: str | None,
    usual_split: str,
    scale: Scale,
) -> Domain:
    keys = {key.lower().replace("/", "_"): key for key in arrays}

    def find(kinds: tuple[str, ...], part: str) -> Any:
        spellings = [s.strip("_") for k in kinds for s in (f"{k}_{part}", f"{part}_{k}")]
        for key in (keys[spelling] for spelling in spellings if spelling in keys):
            subject, stored = f"{key!r} in {str(path)!r}", arrays[key]
            limits.require_within(subject, stored.nbytes, limits.MOST_ARRAY_BYTES, "bytes")
            return np.array(stored) if isinstance(stored, np.memmap) else np.asarray(stored)
        return None

    for part in [split.lower()] if split else ["", usual_split]:
        if (images := find(_IMAGE_KEYS, part)) is not None:
            labels = find(_LABEL_KEYS, part) if labeled else None
            origin = f"{path}@{part}" if part else str(path)
            return from_arrays(origin, images, labels, find(("class_names",), ""), scale)
    raise InputError(
        f"{str(path)!r} has no images for the split {split or usual_split!r}: expected an array "
        f"such as 'x' or 'x_{split or usual_split}', found {some(arrays)}"
    )
