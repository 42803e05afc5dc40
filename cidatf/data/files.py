"""Image files: finding them in folders, and decoding them."""

import os
import unicodedata
import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from cidatf.data.domain import Domain, objects
from cidatf.errors import InputError

SUFFIXES = ("bmp", "gif", "jfif", "jpeg", "jpg", "pgm", "png", "ppm", "tif", "tiff", "webp")
MAX_PIXELS = 64_000_000


def is_image(path: Path) -> bool:
    return path.suffix[1:].lower() in SUFFIXES


def class_name(text: str) -> str:
    """A name as it is compared: macOS stores accents in another form than people type."""
    return unicodedata.normalize("NFC", text.strip())


def read_folder(folder: Path, labeled: bool) -> Domain:
    """Lists the images under a folder. The first level below it names their classes."""
    paths = []
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = sorted(n for n in folders if not n.startswith(".") and n != "__MACOSX")
        paths += [Path(parent, n) for n in sorted(names) if not n.startswith(".")]
    paths = [path for path in paths if is_image(path)]
    if not paths:
        raise InputError(f"{str(folder)!r} holds no image ({', '.join(SUFFIXES)})")
    labels = _folder_labels(folder, paths) if labeled else None
    return Domain(str(folder), objects(paths), objects([str(path) for path in paths]), labels)


def _folder_labels(folder: Path, paths: list[Path]) -> np.ndarray:
    for path in paths:
        if path.parent == folder:
            raise InputError(f"{str(path)!r} has no label: put it in a folder named for its class")
    classes = [path.relative_to(folder).parts[0] for path in paths]
    used = set(classes)
    for child in sorted(folder.iterdir()):
        if child.is_dir() and child.name not in used and not child.name.startswith((".", "__")):
            raise InputError(f"the class folder {str(child)!r} holds no image")
    return objects([class_name(name) for name in classes])


def decode(path: Path) -> np.ndarray:
    """Returns upright uint8 pixels (height, width, 3), or 4 channels where transparent."""
    try:
        with (
            warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
            Image.open(path) as file,
        ):
            if file.width * file.height > MAX_PIXELS:
                raise ValueError(f"it has more than {MAX_PIXELS:,} pixels")
            image = ImageOps.exif_transpose(file)
            if image.mode.startswith("I"):
                # Pillow would clip 16-bit grey where TensorFlow keeps the high byte.
                image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
            return np.asarray(image.convert("RGBA" if image.has_transparency_data else "RGB"))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"cannot read the image {str(path)!r}: {error}") from error


def pixels_of(image: Path | np.ndarray) -> np.ndarray:
    return decode(image) if isinstance(image, Path) else image
