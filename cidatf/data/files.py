"""Image files: finding them in folders, and decoding them."""

import os
import unicodedata
from pathlib import Path

import numpy as np
import pillow_heif
from PIL import Image, ImageOps

from cidatf.data.domain import Domain, objects
from cidatf.errors import InputError

SUFFIXES = (
    *("bmp", "gif", "heic", "heif", "jfif", "jpeg", "jpg"),
    *("pgm", "png", "ppm", "tif", "tiff", "webp"),
)
MAX_PIXELS = 64_000_000
_FAULTS = (OSError, ValueError, SyntaxError, EOFError, RuntimeError, Image.DecompressionBombError)

pillow_heif.register_heif_opener()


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
    depth = len(folder.parts)
    below = [path.parts[depth:] for path in paths]
    for path, parts in zip(paths, below, strict=True):
        if len(parts) == 1:
            raise InputError(f"{str(path)!r} has no label: put it in a folder named for its class")
    # Office's archives put the classes in a lone folder `images`.
    if all(len(parts) > 2 and parts[0] == "images" for parts in below):
        folder, below = folder / "images", [parts[1:] for parts in below]
    classes = [parts[0] for parts in below]
    used = set(classes)
    for child in sorted(folder.iterdir()):
        if child.is_dir() and child.name not in used and not child.name.startswith((".", "__")):
            raise InputError(f"the class folder {str(child)!r} holds no image")
    return objects([class_name(name) for name in classes])


def _open(path: Path) -> Image.Image:
    file = Image.open(path)
    if file.width * file.height > MAX_PIXELS:
        file.close()
        raise ValueError(f"it has more than {MAX_PIXELS:,} pixels")
    return file


def fault(path: Path) -> str | None:
    """Why the image cannot be read, if so. A JPEG is tried at an eighth of its size."""
    try:
        with _open(path) as file:
            file.draft(None, (1, 1))
            file.load()
    except Image.UnidentifiedImageError:
        return "it is not an image"
    except _FAULTS as error:
        return " ".join(str(error).split())
    return None


def upright_pixels(picture: Image.Image) -> np.ndarray:
    image = ImageOps.exif_transpose(picture)
    if image.mode.startswith("I"):
        # Pillow would clip 16-bit grey where TensorFlow keeps the high byte.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return np.asarray(image.convert("RGBA" if image.has_transparency_data else "RGB"))


def decode(path: Path, least_side: int | None = None) -> np.ndarray:
    """Returns upright uint8 pixels (height, width, 3), or 4 channels where transparent.

    With `least_side`, a JPEG may come smaller, and much faster.
    """
    try:
        with _open(path) as file:
            if least_side:
                file.draft(None, (least_side, least_side))
            return upright_pixels(file)
    except _FAULTS as error:
        raise InputError(f"cannot read the image {str(path)!r}: {error}") from error


def pixels_of(image: Path | np.ndarray) -> np.ndarray:
    return decode(image) if isinstance(image, Path) else image


def picture_of(image: Path | np.ndarray, least_side: int | None = None) -> Image.Image:
    pixels = decode(image, least_side) if isinstance(image, Path) else image
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
