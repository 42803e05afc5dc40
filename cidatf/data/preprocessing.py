"""The one way from any image to a network's input, for training, prediction and serving."""

import dataclasses
import itertools
import math
from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from cidatf.data.domain import Domain
from cidatf.data.files import pixels_of
from cidatf.errors import InputError

_CHUNK_BYTES = 8_000_000


@dataclasses.dataclass(frozen=True)
class Preprocessing:
    """Images are laid on white, stretched to a square, and made grey or colour."""

    size: int
    channels: int

    @classmethod
    def suited_to(cls, domain: Domain, size: int | None, channels: int | None) -> "Preprocessing":
        """Settles what is not given from a sample of the images."""
        step = max(1, len(domain) // 200)
        sides, coloured = [], False
        for image in domain.images[::step]:
            try:
                pixels = pixels_of(image)
            except InputError as error:
                raise InputError(f"{domain.origin}: {error}") from error
            sides.append(max(pixels.shape[:2]))
            coloured |= bool(np.ptp(pixels[..., :3], axis=2).max() > 8)
        size = size or int(np.clip(np.median(sides), 28, 64))
        return cls(size, channels or (3 if coloured else 1))

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.size, self.size, self.channels

    def __call__(self, pixels: tf.Tensor) -> tf.Tensor:
        """Maps uint8 (N, height, width, 1, 3 or 4) to uint8 (N, *shape)."""
        images = tf.image.resize(_on_white(pixels), self.shape[:2], antialias=True)
        images = tf.broadcast_to(images, [tf.shape(images)[0], self.size, self.size, 3])
        if self.channels == 1:
            images = tf.reduce_sum(images * [0.299, 0.587, 0.114], axis=3, keepdims=True)
        return tf.saturate_cast(tf.round(images), tf.uint8)

    def batches(self, domain: Domain) -> Iterator[np.ndarray]:
        """Yields the domain's prepared images in order, decoding only a few at a time."""
        try:
            decoded = map(pixels_of, domain.images)
            for shape, alike in itertools.groupby(decoded, key=np.shape):
                count = max(1, _CHUNK_BYTES // max(math.prod(shape), math.prod(self.shape)))
                while chunk := list(itertools.islice(alike, count)):
                    yield self(np.stack(chunk)).numpy()
        except InputError as error:
            raise InputError(f"{domain.origin}: {error}") from error

    def load(self, domain: Domain) -> np.ndarray:
        return np.concatenate(list(self.batches(domain)))


def _on_white(pixels: tf.Tensor) -> tf.Tensor:
    colour, alpha = pixels[..., :3], pixels[..., 3:]
    return tf.cond(
        tf.size(alpha) > 0,
        lambda: 255 - (255 - tf.cast(colour, tf.float32)) * tf.cast(alpha, tf.float32) / 255,
        lambda: tf.cast(colour, tf.float32),
    )


def distinct(images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the rows of the distinct images, and each image's place among those.

    They are ordered by content, so neither file names nor class folders can affect training.
    """
    flat = np.ascontiguousarray(images).reshape(len(images), -1)
    keys = flat.view(f"V{flat.shape[1] * flat.itemsize}").ravel()
    _, rows, places = np.unique(keys, return_index=True, return_inverse=True)
    return rows, places
