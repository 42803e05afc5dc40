"""Decodes image files."""

import contextlib
import re
from pathlib import Path

import numpy as np
import pi_heif
from PIL import Image, ImageFile, ImageOps, TiffImagePlugin

from cidatf import limits
from cidatf.config.values import IMAGE_SUFFIXES
from cidatf.data import ranges
from cidatf.data.ranges import PixelRange
from cidatf.errors import InputError

_FAULTS = (OSError, ValueError, SyntaxError, EOFError, RuntimeError, Image.DecompressionBombError)
_DEEP_COLOUR = re.compile(r"RGB[AX]?;16([BLN])")
_AS_PNG = "Save it as a 16-bit PNG file"

pi_heif.register_heif_opener()


def is_image(path: Path) -> bool:
    return path.suffix[1:].lower() in IMAGE_SUFFIXES


def _open(path: Path) -> ImageFile.ImageFile:
    file = Image.open(path)
    if file.width * file.height > limits.MOST_PIXELS:
        file.close()
        raise ValueError(f"it has more than {limits.MOST_PIXELS:,} pixels")
    return file


def _raw_mode(picture: Image.Image) -> str:
    tiles = getattr(picture, "tile", None)
    details = tiles[0].args if tiles else None
    return str(details[0] if details and isinstance(details, tuple) else details)


def has_deep_mode(picture: Image.Image) -> bool:
    """Whether Pillow holds more than 8 bits of each value."""
    return picture.mode.startswith(("I", "F"))


def is_deep(path: Path) -> bool:
    """Whether its header states more than 8 bits. An unreadable file is named elsewhere."""
    with contextlib.suppress(*_FAULTS), _open(path) as file:
        return has_deep_mode(file) or bool(_DEEP_COLOUR.fullmatch(_raw_mode(file)))
    return False


def upright_values(picture: Image.Image) -> np.ndarray:
    """(height, width, channels): uint8 colour, with alpha where transparent, or deeper grey."""
    image = ImageOps.exif_transpose(picture)
    if has_deep_mode(image):
        return np.asarray(image)[..., None]
    return np.asarray(image.convert("RGBA" if image.has_transparency_data else "RGB"))


def read_values(path: Path, least_side: int | None = None) -> np.ndarray:
    """Upright values as stored. With `least_side`, a JPEG may come smaller, and much faster."""
    try:
        with _open(path) as file:
            _refuse_pages(file)
            may_be_dark = _check_depth(file)
            if least_side:
                file.draft(None, (least_side, least_side))
            deep_colour = _DEEP_COLOUR.fullmatch(_raw_mode(file))
            values = upright_values(file)
        if deep_colour:
            values = values.astype(np.uint16) << 8 | _low_bytes(path, deep_colour[0])
        if may_be_dark and 0 < values.max() < ranges.LEAST_16_BIT_PEAK >> 8:
            raise ValueError(f"it is a 16-bit colour PPM file with fewer bits in use. {_AS_PNG}")
        return values
    except Image.UnidentifiedImageError as error:
        with path.open("rb") as stream:
            is_tiff = stream.read(4) in TiffImagePlugin.PREFIXES
        cause = f"it is a kind of TIFF file that is not read, such as float colour. {_AS_PNG}"
        raise InputError(cause if is_tiff else "it is not an image") from error
    except _FAULTS as error:
        raise InputError(" ".join(str(error).split())) from error


def _refuse_pages(file: ImageFile.ImageFile) -> None:
    """The further images of a phone's photo, and the smaller ones of a TIFF file, are previews."""
    if file.format in ("MPO", "HEIF") or not getattr(file, "is_animated", False):
        return
    size = file.size
    if file.format == "TIFF":
        file.seek(1)
        is_preview = file.width < size[0] and file.height < size[1]
        file.seek(0)
        if is_preview:
            return
    raise ValueError("it has several pages or frames. Save each as a file of its own")


def _check_depth(file: ImageFile.ImageFile) -> bool:
    """Refuses deep colour that Pillow misreads. Returns whether it keeps only the high bytes."""
    if isinstance(file, TiffImagePlugin.TiffImageFile) and len(file.getbands()) > 1:
        is_planar = file.tag_v2.get(TiffImagePlugin.PLANAR_CONFIGURATION) == 2
        if is_planar and max(file.tag_v2.get(TiffImagePlugin.BITSPERSAMPLE, [8])) > 8:
            raise ValueError(f"it is a TIFF file of 16-bit colour in separate planes. {_AS_PNG}")
    details = file.tile[0].args if file.format == "PPM" and file.mode == "RGB" else None
    return isinstance(details, tuple) and details[-1] == ranges.WORDS.high


def _low_bytes(path: Path, mode: str) -> np.ndarray:
    """Pillow keeps the high byte of 16-bit colour. Told the other byte order, it gives the low."""
    swapped = mode[:-1] + ("L" if mode.endswith("B") else "B")
    with _open(path) as file:
        file.tile = [
            tile._replace(
                args=(swapped, *tile.args[1:]) if isinstance(tile.args, tuple) else swapped
            )
            for tile in file.tile
        ]
        return upright_values(file)


def as_bytes(values: np.ndarray, settled: PixelRange | None) -> np.ndarray:
    """One image's values as uint8. Its alpha always spans its type."""
    if values.dtype == np.uint8:
        return values
    colour, alpha = values[..., :3], values[..., 3:]
    pixels = ranges.of_file(colour, settled).to_bytes(colour)
    return np.dstack([pixels, ranges.WORDS.to_bytes(alpha)])


def fault(path: Path, settled: PixelRange | None) -> str | None:
    """Why the image cannot be read, if so. A JPEG is tried at an eighth of its size."""
    try:
        as_bytes(read_values(path, 1), settled)
    except InputError as error:
        return str(error)
    return None


def decode(
    path: Path, settled: PixelRange | None = None, least_side: int | None = None
) -> np.ndarray:
    """Returns upright uint8 pixels (height, width, channels). `settled` is the model's range."""
    try:
        return as_bytes(read_values(path, least_side), settled)
    except InputError as error:
        raise InputError(f"cannot read the image {str(path)!r}: {error}") from error


def pixels_of(
    image: Path | np.ndarray, settled: PixelRange | None, least_side: int | None = None
) -> np.ndarray:
    return decode(image, settled, least_side) if isinstance(image, Path) else image


def picture_of(image: Path | np.ndarray, least_side: int | None = None) -> Image.Image:
    """To be looked at: a deep image is stretched over its own values."""
    pixels = read_values(image, least_side) if isinstance(image, Path) else image
    if pixels.dtype != np.uint8:
        low, high = ranges.extremes(pixels[..., :3])
        pixels = as_bytes(pixels, PixelRange(low, high if high > low else low + 1, stated=True))
    if pixels.shape[2] == 4 and not pixels[..., 3].any():
        pixels = pixels[..., :3]
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def range_of_files(images: np.ndarray) -> PixelRange | None:
    """The range of the deep files among images to train on, if a sample of them holds any."""
    paths = [image for image in images if isinstance(image, Path)] if images.dtype == object else []
    if not any(map(is_deep, paths[:: max(1, len(paths) // 100)])):
        return None
    ends = []
    for path in filter(is_deep, paths):
        # Unreadable images are named later, all at once.
        with contextlib.suppress(InputError):
            ends.append(ranges.extremes(read_values(path)[..., :3]))
    return ranges.settle(*ranges.extremes(np.array(ends))) if ends else None
