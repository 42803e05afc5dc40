"""Random changes to images, or to their features, that keep their class."""

import dataclasses
import math
from collections.abc import Sequence

import tensorflow as tf

from cidatf.config.values import AUGMENTATIONS
from cidatf.recipes import AUGMENTATION

GREY = "grey"
FOR_PHOTOS = ("flip", "rotate", "jitter")
_FOR_SMALL_IMAGES = ("rotate", "zoom", "shear", "shift", "tone")
_STRONG = ("reframe", "stroke", "noise", "erase")
# What no class of small images depends on.
INVARIANT = (*_FOR_SMALL_IMAGES, *_STRONG)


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
    def named(cls, names: Sequence[str]) -> "Augmentation":
        """Resolves `none` and `auto`."""
        names = _FOR_SMALL_IMAGES if list(names) == ["auto"] else names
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
        if GREY in self.names and images.shape[3] > 1:
            grey = tf.reduce_mean(images, axis=3, keepdims=True)
            return tf.broadcast_to(self._change(grey, seed), images.shape)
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
        images = background + figure
        for number, name in enumerate(_OF_PIXELS):
            if name in self.names:
                images = _OF_PIXELS[name](images, seeds[2] + 2 * number)
        return tf.clip_by_value(images, 0, 255)

    def _warp(self, images: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        side, reframes = images.shape[1], "reframe" in self.names
        shifts = AUGMENTATION.reframed_shifts_a_side if reframes else AUGMENTATION.shifts_a_side
        limits = [
            ("rotate", math.radians(AUGMENTATION.degrees)),
            ("zoom", self.zoom),
            ("zoom", AUGMENTATION.reframed_stretch if reframes else AUGMENTATION.stretch),
            ("shear", AUGMENTATION.shear),
            ("shift", side / shifts),
            ("shift", side / shifts),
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
            # A loose crop shows parts of whatever lies beside its subject.
            fill_mode="REFLECT" if reframes else "CONSTANT",
            interpolation="BILINEAR",
        )
        return tf.ensure_shape(warped, images.shape)


def in_colour(names: Sequence[str]) -> list[str]:
    return [name for name in names if name != GREY]


def _retone(figure: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
    """Blurs or sharpens, thins strokes, and changes the contrast."""
    blur, thin, contrast = _draws(figure, seed, 3)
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


def _draws(images: tf.Tensor, seed: tf.Tensor, count: int) -> list[tf.Tensor]:
    """`count` numbers in -1..1 for each image."""
    return tf.unstack(tf.random.stateless_uniform([count, images.shape[0], 1, 1, 1], seed, -1, 1))


def _stroke(images: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
    """Widens what is light, or what is dark."""
    (amount,) = _draws(images, seed, 1)
    widened = tf.sign(amount) * tf.nn.max_pool2d(tf.sign(amount) * images, 3, 1, "SAME")
    return images + AUGMENTATION.stroke * tf.abs(amount) * (widened - images)


def _erase(images: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
    """Paints a grey rectangle over some images, so that no class rests on one detail."""
    down, right, high, wide, shade = _draws(images, seed, 5)
    steps, largest = tf.linspace(-1.0, 1.0, images.shape[1]), 2 * AUGMENTATION.erased_side
    in_rows = tf.abs(steps[:, None, None] - down) < largest * high
    in_columns = tf.abs(steps[:, None] - right) < largest * wide
    return tf.where(in_rows & in_columns, 128 * (1 + shade), images)


def _noise(images: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
    """Fades an image towards a grey, as fog does, and adds grain."""
    fog, shade, grain = _draws(images, seed, 3)
    images += AUGMENTATION.fog * tf.nn.relu(fog) * (128 * (1 + shade) - images)
    # Uniform numbers are drawn three times as fast as normal ones.
    dots = tf.random.stateless_uniform(images.shape, seed + 1, -1, 1)
    return images + AUGMENTATION.grain * tf.abs(grain) * dots


def _invert(images: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
    """Swaps light and dark in half of the images."""
    return tf.where(_draws(images, seed, 1)[0] < 0, 255 - images, images)


_OF_PIXELS = {
    "stroke": _stroke,
    "erase": _erase,
    "noise": _noise,
    "invert": _invert,
}
