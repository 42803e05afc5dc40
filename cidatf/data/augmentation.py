"""Random changes to images, or to their features, that keep their class."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from cidatf.config.values import AUGMENTATIONS
from cidatf.recipes import AUGMENTATION

FOR_PHOTOS = ("flip", "rotate", "jitter")
_FOR_SMALL_IMAGES = ("rotate", "zoom", "shear", "shift", "tone")


@dataclasses.dataclass(frozen=True)
class Augmentation:
    """Applies the named changes (see `config.AUGMENTATIONS`) to a batch.

    Attributes:
        names: The changes that are switched on.
        zoom: The largest change of scale, as a logarithm.
        share: How much of each batch is changed.
        centred: Whether a dropped feature becomes its mean in the batch, and not zero. The noise
            then stays in proportion where a domain's images are all much alike.
    """

    names: tuple[str, ...]
    zoom: float = AUGMENTATION.zoom
    share: float = 1.0
    centred: bool = False

    @classmethod
    def named(cls, names: Sequence[str], *, invert: bool = False) -> "Augmentation":
        """Resolves `none` and `auto`, which takes `invert` only where called for."""
        if list(names) == ["auto"]:
            names = [*_FOR_SMALL_IMAGES, "invert"] if invert else _FOR_SMALL_IMAGES
        return cls(tuple(name for name in AUGMENTATIONS if name in names))

    @classmethod
    def asked_for(cls, names: Sequence[str]) -> "Augmentation":
        """For a recipe that has none of its own."""
        return cls.named([name for name in names if name != "auto"])

    def mild(self) -> "Augmentation":
        return dataclasses.replace(self, zoom=AUGMENTATION.mild_zoom)

    def __call__(self, pixels: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        """Maps (N, side, side, channels) in 0..255 to floats of the same shape and range.

        Features (N, width) can only be dropped out, which any name switches on.
        """
        images = tf.cast(pixels, tf.float32)
        if not self.names:
            return images
        count = max(1, round(self.share * images.shape[0]))
        if count == images.shape[0]:
            return self._change(images, seed)
        return tf.concat([self._change(images[:count], seed), images[count:]], axis=0)

    def _change(self, images: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        if len(images.shape) == 2:
            middle = self.centred * tf.reduce_mean(images, 0)
            rate = AUGMENTATION.centred_dropout if self.centred else AUGMENTATION.feature_dropout
            return middle + tf.nn.experimental.stateless_dropout(images - middle, rate, seed)
        seeds = tf.random.experimental.stateless_split(seed, 3)
        if "flip" in self.names:
            flips = tf.random.stateless_uniform([tf.shape(images)[0], 1, 1, 1], seeds[0] + 1)
            images = tf.where(flips < 0.5, images[:, :, ::-1], images)
        if "jitter" in self.names:
            images = _jitter(images, seeds[1] + 1)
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
            ("rotate", math.radians(AUGMENTATION.degrees)),
            ("zoom", self.zoom),
            ("zoom", AUGMENTATION.stretch),
            ("shear", AUGMENTATION.shear),
            ("shift", side / AUGMENTATION.shifts_a_side),
            ("shift", side / AUGMENTATION.shifts_a_side),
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
    peak = tf.reduce_max(tf.abs(figure), axis=[1, 2, 3], keepdims=True)
    cut = AUGMENTATION.thinning * tf.nn.relu(thin) * peak
    box = tf.fill([3, 3, figure.shape[3], 1], 1 / 9)
    figure += blur * (tf.nn.depthwise_conv2d(figure, box, [1, 1, 1, 1], "SAME") - figure)
    gain = tf.exp(AUGMENTATION.contrast * contrast + AUGMENTATION.contrast_bias)
    return (figure - tf.maximum(tf.minimum(figure, cut), -cut)) * gain


def _jitter(images: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
    """Changes brightness, contrast and saturation, and tints each channel a little."""
    count = tf.shape(images)[0]
    factors = tf.random.stateless_uniform([3, count, 1, 1, 1], seed, *AUGMENTATION.jitter)
    tint = tf.random.stateless_uniform([count, 1, 1, images.shape[3]], seed + 1, *AUGMENTATION.tint)
    grey = tf.reduce_mean(images, axis=3, keepdims=True)
    mean = tf.reduce_mean(grey, axis=[1, 2], keepdims=True)
    return factors[0] * tint * (mean + factors[1] * (grey - mean + factors[2] * (images - grey)))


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
