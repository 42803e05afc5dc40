"""The digit sets' own formats: MATLAB files (SVHN, SYN, Digit-Five) and LIBSVM (USPS)."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from cidatf import limits
from cidatf.errors import InputError, warn

LIBSVM_SUFFIXES = (".bz2", ".libsvm")
_SPLITS = ("train", "test")


def load_mat(path: Path) -> dict[str, Any]:
    """Returns the file's arrays, images first along their first axis, under the usual keys."""
    import scipy.io

    try:
        for name, shape, kind in scipy.io.whosmat(path):
            size = math.prod(shape) * (np.dtype(kind).itemsize if kind in np.sctypeDict else 1)
            limits.require_within(
                f"{name!r} in {str(path)!r}", size, limits.MOST_ARRAY_BYTES, "bytes"
            )
        arrays = {k: v for k, v in scipy.io.loadmat(path).items() if not k.startswith("__")}
    except NotImplementedError as error:
        raise InputError(f"{str(path)!r} is of MATLAB 7.3: save it with -v7") from error
    except (scipy.io.matlab.MatReadError, IndexError) as error:
        raise ValueError("it is not a whole MATLAB file") from error
    if np.shape(arrays.get("dataset", 0)) == (2, 2):
        for split, (images, labels) in zip(_SPLITS, arrays.pop("dataset"), strict=True):
            arrays |= {f"x_{split}": images, f"y_{split}": labels}
    for split in _SPLITS:
        for key in (split, f"{split}_32"):
            if key in arrays:
                arrays[f"x_{split}"] = arrays.pop(key)
    for images, labels in (("X", "y"), *((f"{s}_data", f"{s}_label") for s in _SPLITS)):
        if np.ndim(arrays.get(images, 0)) != 4:
            continue
        if arrays[images].shape[2] in (1, 3):
            arrays[images] = np.moveaxis(arrays[images], 3, 0)
        numbers = arrays.get(labels, np.zeros(1))
        counts_to_ten = numbers.dtype.kind in "uif" and numbers.min() > 0 and numbers.max() == 10
        if (
            arrays[images].shape[1:] == (32, 32, 3)
            and counts_to_ten
            and "class_names" not in arrays
        ):
            warn(f"{str(path)!r} is laid out as SVHN is, so its label 10 is read as the digit 0")
            arrays[labels] = numbers % 10
    # MATLAB has no one-dimensional arrays, so labels may be one row.
    return {key: array.ravel() if _is_row(key, array) else array for key, array in arrays.items()}


def _is_row(key: str, array: np.ndarray) -> bool:
    return array.ndim == 2 and len(array) == 1 and (key[0] == "y" or "label" in key)


def load_libsvm(path: Path) -> dict[str, Any]:
    """Square grey images in -1..1, whose labels count from 1."""
    from sklearn.datasets import load_svmlight_file

    rows, labels = load_svmlight_file(str(path), zero_based=False)
    # The format leaves zeros out, so the last pixels may be missing from every row.
    rows.resize(rows.shape[0], math.ceil(math.sqrt(rows.shape[1])) ** 2)
    limits.require_within(
        repr(str(path)), 8 * math.prod(rows.shape), limits.MOST_ARRAY_BYTES, "bytes"
    )
    return {"x": rows.toarray(), "y": labels - (labels.min(initial=1) > 0)}
