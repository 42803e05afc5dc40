"""Random changes to small images that keep their class."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from cidatf.config import AUGMENTATIONS


@dataclasses.dataclass(frozen=True)
class Augmentation:
    """Applies the named changes (see `config.AUGMENTATIONS`) to a batch.

    Attributes:
        names: The changes that are switched on.
        zoom: The largest change of scale, as a logarithm. It is wide for labeled images, which
            must stand for unseen domains, and narrow within one domain.
        share: How much of each batch is changed.
    """

    names: tuple[str, ...]
    zoom: float = 0.3
    share: float = 1.0

    @classmethod
    def named(cls, names: Sequence[str], *, invert: bool = False) -> "Augmentation":
        """Resolves `none`, and `auto`, which is every change, `invert` only where called for."""
        if list(names) == ["auto"]:
            names = [name for name in AUGMENTATIONS if invert or name != "invert"]
        return cls(tuple(name for name in AUGMENTATIONS if name in names))

    def mild(self) -> "Augmentation":
        return dataclasses.replace(self, zoom=0.15)

    def __call__(self, pixels: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        """Maps (N, side, side, channels) in 0..255 to floats of the same shape and range."""
        images = tf.cast(pixels, tf.float32)
        if not self.names:
            return images
        count = max(1, round(self.share * images.shape[0]))
        return tf.concat([self._change(images[:count], seed), images[count:]], axis=0)

    def _change(self, images: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        seeds = tf.random.experimental.stateless_split(seed, 3)
        # Changes act on the departure from the background, so no black border is drawn in.
        corners = tf.stack([images[:, y, x] for y in (0, -1) for x in (0, -1)])
        extremes = tf.reduce_max(corners, 0) + tf.reduce_min(corners, 0)
        background = ((tf.reduce_sum(corners, 0) - extremes) / 2)[:, None, None]
        figure = self._warp(images - background, seeds[0])
        if "tone" in self.names:
            figure = _retone(figure, seeds[1])
        images = tf.clip_by_value(background + figure, 0, 255)
        return _invert(images, seeds[2]) if "invert" in self.names else images

    def _warp(self, images: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        side = images.shape[1]
        limits = [
            ("rotate", math.radians(15)),
            ("zoom", self.zoom),
            ("zoom", 0.15),
            ("shear", 0.25),
            ("shift", side / 14),
            ("shift", side / 14),
        ]
        draws = tf.random.stateless_uniform([tf.shape(images)[0], len(limits)], seed, -1, 1)
        draws *= [limit if name in self.names else 0.0 for name, limit in limits]
        angle, zoom, stretch, shear, right, down = tf.unstack(draws, axis=1)
        wide, high, middle = tf.exp(zoom + stretch), tf.exp(zoom), (side - 1) / 2
        xx, xy = wide * tf.cos(angle), wide * (shear - tf.sin(angle))
        yx, yy = high * tf.sin(angle), high * tf.cos(angle)
        x0, y0 = middle * (1 - xx - xy) + right, middle * (1 - yx - yy) + down
        warped = tf.raw_ops.ImageProjectiveTransformV3(
            images=images,
            transforms=tf.stack([xx, xy, x0, yx, yy, y0, 0 * xx, 0 * xx], axis=1),
            output_shape=[side, side],
            fill_value=0.0,
            interpolation="BILINEAR",
        )
        return tf.ensure_shape(warped, images.shape)


def _retone(figure: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
    """Blurs or sharpens, thins strokes, and changes the contrast."""
    draws = tf.random.stateless_uniform([3, tf.shape(figure)[0], 1, 1, 1], seed, -1, 1)
    blur, thin, contrast = tf.unstack(draws)
    cut = 0.3 * tf.nn.relu(thin) * tf.reduce_max(tf.abs(figure), axis=[1, 2, 3], keepdims=True)
    box = tf.fill([3, 3, figure.shape[3], 1], 1 / 9)
    figure += blur * (tf.nn.depthwise_conv2d(figure, box, [1, 1, 1, 1], "SAME") - figure)
    return (figure - tf.maximum(tf.minimum(figure, cut), -cut)) * tf.exp(0.4 * contrast + 0.2)


def _invert(images: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
    """Swaps light and dark in each channel of each image, or not, at random."""
    flips = tf.random.stateless_uniform([tf.shape(images)[0], 1, 1, images.shape[3]], seed)
    return tf.where(flips < 0.5, 255 - images, images)


def polarity_differs(familiar: np.ndarray, target: np.ndarray) -> bool:
    """Whether much of the target is dark on light, or light on dark, as few familiar images are."""

    def dark_on_light(images: np.ndarray) -> float:
        sample = images[:: max(1, len(images) // 2000)]
        flat = sample.reshape(len(sample), -1)
        return float(np.mean(np.median(flat, axis=1) > flat.mean(axis=1)))

    known, met = dark_on_light(familiar), dark_on_light(target)
    return (known < 0.1 and met > 0.25) or (known > 0.9 and met < 0.75)
