"""The one way from any image to a network's input, for training, prediction and serving."""

import contextlib
import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import tensorflow as tf

from cidatf.config.values import CROP
from cidatf.data.domain import Domain
from cidatf.data.files import picture_of, pixels_of
from cidatf.data.ranges import PixelRange
from cidatf.errors import InputError

_CHUNK_BYTES = 8_000_000
# Part of the stored format: another value would give stored models other pixels.
_UNSMOOTHED_SCALE = 2.5


@dataclasses.dataclass(frozen=True)
class Preprocessing:
    """Images are laid on white, stretched to one shape, and made grey or colour.

    Attributes:
        size: The height, and the width unless that is given.
        resize, crops: As an adopted classifier needs it: one of `config.RESIZES`, and whether the
            middle of an image is taken in place of stretching it.
        pixel_range: Of images that are not 8-bit, once the model has been trained on some.
        reduces: Whether a JPEG file is decoded at a half, a quarter or an eighth of its size, where
            that still leaves `size` pixels each way. An image of nearly that size then gets no
            antialiasing, which would take half as long as a small network does.
    """

    size: int
    channels: int
    pixel_range: PixelRange | None = None
    width: int | None = None
    resize: str = "antialiased"
    crops: bool = False
    reduces: bool = False

    @classmethod
    def of(
        cls, height: int, width: int, channels: int, resize: str, crops: bool = False
    ) -> "Preprocessing":
        return cls(height, channels, None, None if width == height else width, resize, crops)

    def resizing(self, flag: str | None) -> "Preprocessing":
        """As --resize says. Cropping alone keeps the method."""
        method = (flag or "").removeprefix(CROP).lstrip("_") or self.resize
        crops = self.crops or (flag or "").startswith(CROP)
        return dataclasses.replace(self, resize=method, crops=crops)

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.size, self.width or self.size, self.channels

    @property
    def least_side(self) -> int | None:
        return self.size if self.reduces else None

    @property
    def largest_unsmoothed(self) -> int:
        return int(_UNSMOOTHED_SCALE * self.size)

    def __call__(self, pixels: tf.Tensor) -> tf.Tensor:
        """Maps uint8 (N, height, width, 1, 3 or 4) to uint8 (N, *shape)."""
        images, sides = _on_white(pixels), self.shape[:2]
        images = _middle(images, *sides) if self.crops else images
        method = "bilinear" if self.resize == "antialiased" else self.resize
        resized = functools.partial(tf.image.resize, images, sides, method)
        if self.reduces:
            is_large = tf.reduce_max(tf.shape(images)[1:3]) > self.largest_unsmoothed
            images = tf.cond(is_large, functools.partial(resized, antialias=True), resized)
        else:
            images = resized(antialias=self.resize == "antialiased")
        images = tf.broadcast_to(images, [tf.shape(images)[0], *sides, 3])
        if self.channels == 1:
            images = tf.reduce_sum(images * [0.299, 0.587, 0.114], axis=3, keepdims=True)
        return tf.saturate_cast(tf.round(images), tf.uint8)

    def one(self, image: Path | np.ndarray) -> np.ndarray:
        """Eager, since a graph could wait for the very threads that tf.data calls this from."""
        return self(tf.constant(pixels_of(image, self.pixel_range, self.least_side)[None])).numpy()[
            0
        ]

    def batches(self, images: np.ndarray) -> Iterator[np.ndarray]:
        """Decodes paths or pixels, in order, into small batches of one shape each."""
        decoded = (pixels_of(image, self.pixel_range, self.least_side) for image in images)
        for shape, alike in itertools.groupby(decoded, key=np.shape):
            count = max(1, _CHUNK_BYTES // max(math.prod(shape), math.prod(self.shape)))
            while chunk := list(itertools.islice(alike, count)):
                yield np.stack(chunk)

    def load(self, images: np.ndarray) -> np.ndarray:
        """Prepares paths or pixels, in order. Only a few are decoded at a time."""
        prepared, done = np.empty((len(images), *self.shape), np.uint8), 0
        for batch in self.batches(images):
            fits = batch.shape[1:] == self.shape
            prepared[done : (done := done + len(batch))] = batch if fits else _traced(self)(batch)
        return prepared


@functools.cache
def _traced(preprocessing: Preprocessing) -> Callable[[np.ndarray], tf.Tensor]:
    function = tf.function(preprocessing.__call__, autograph=False)
    concrete = function.get_concrete_function(tf.TensorSpec([None] * 4, tf.uint8))
    return lambda pixels: concrete(tf.constant(pixels))


def survey(domain: Domain) -> tuple[int, bool]:
    """From a sample of the images: their median shorter side, and whether any is in colour."""
    sides, coloured = [], False
    for image in domain.images[:: max(1, len(domain) // 100)]:
        # Unreadable images are named later, all at once.
        with contextlib.suppress(InputError):
            pixels = np.atleast_3d(np.asarray(picture_of(image)))
            sides.append(min(pixels.shape[:2]))
            step = 1 + max(pixels.shape[:2]) // 128
            few = pixels[::step, ::step, :3]
            coloured |= bool(np.ptp(few, axis=2).max() > 8)
    return int(np.median(sides or [0])), coloured


def _middle(images: tf.Tensor, height: int, width: int) -> tf.Tensor:
    """The largest part of that shape."""
    rows, columns = tf.unstack(tf.shape(images)[1:3])
    high = tf.clip_by_value(columns * height // width, 1, rows)
    wide = tf.clip_by_value(rows * width // height, 1, columns)
    top, left = (rows - high) // 2, (columns - wide) // 2
    return images[:, top : top + high, left : left + wide]


def _on_white(pixels: tf.Tensor) -> tf.Tensor:
    colour, alpha = pixels[..., :3], pixels[..., 3:]
    # Some cameras fill a fourth channel with zeros.
    is_used = tf.reduce_any(alpha > 0, axis=[1, 2, 3], keepdims=True)
    alpha = tf.where(is_used, alpha, tf.constant(255, alpha.dtype))
    return tf.cond(
        tf.size(alpha) > 0,
        lambda: 255 - (255 - tf.cast(colour, tf.float32)) * tf.cast(alpha, tf.float32) / 255,
        lambda: tf.cast(colour, tf.float32),
    )
