"""Decodes image files inside a served graph, to the pixels that `data.files.decode` gives."""

import functools

import tensorflow as tf

from cidatf import limits
from cidatf.data.ranges import LEAST_16_BIT_PEAK, WORDS, PixelRange
from cidatf.service.formats import headers
from cidatf.service.formats.bitmaps import decode_bmp

_JPEG_RATIOS = (1, 2, 4, 8)
_ONE_FRAME = "a file has several frames; send each as a file of its own"


def decode(
    encoded: tf.Tensor, settled: PixelRange | None = None, least_side: int | None = None
) -> tf.Tensor:
    """Maps one JPEG, PNG, GIF, BMP or WebP file to upright uint8 (height, width, channels)."""
    is_jpeg, is_png = tf.io.is_jpeg(encoded), headers.holds(encoded, 0, b"\x89PNG")
    image = tf.case(
        [
            (is_jpeg, lambda: _decode_jpeg(encoded, least_side)),
            (is_png, lambda: _decode_png(encoded, settled)),
            (headers.holds(encoded, 0, b"BM"), lambda: decode_bmp(encoded)),
        ],
        default=lambda: _decode_other(encoded),
    )
    orientation = headers.orientation(encoded, tf.where(is_jpeg, 0, tf.where(is_png, 1, 2)))

    def among(*codes: int) -> tf.Tensor:
        return tf.reduce_any(orientation == codes)

    turned = tf.cond(among(5, 6, 7, 8), lambda: tf.transpose(image, [1, 0, 2]), lambda: image)
    return tf.reverse(turned, tf.boolean_mask([0, 1], [among(3, 4, 7, 8), among(2, 3, 6, 7)]))


def _decode_jpeg(encoded: tf.Tensor, least_side: int | None) -> tf.Tensor:
    """At the scale that Pillow's `draft` chooses."""
    whole = functools.partial(tf.io.decode_jpeg, encoded, 3, dct_method="INTEGER_ACCURATE")
    if least_side is None:
        return whole()
    spare = tf.reduce_min(tf.io.extract_jpeg_shape(encoded)[:2]) // least_side
    choice = tf.math.count_nonzero(spare >= _JPEG_RATIOS[1:], dtype=tf.int32)
    return tf.switch_case(choice, [functools.partial(whole, ratio=r) for r in _JPEG_RATIOS])


def _decode_png(encoded: tf.Tensor, settled: PixelRange | None) -> tf.Tensor:
    has_alpha, names_colours = headers.png_transparency(encoded)
    depth, kind = tf.unstack(headers.first_bytes(encoded, 26)[24:26])
    return tf.case(
        [
            # Pillow reads 16-bit grey with alpha by its high bytes alone.
            ((depth == 16) & (kind != 4), lambda: _decode_deep(encoded, has_alpha, settled)),
            (has_alpha | names_colours, lambda: tf.io.decode_png(encoded, 4)),
        ],
        # Asked for alpha, it would make a file of under 8 bits nearly transparent.
        default=lambda: tf.io.decode_png(encoded, 3),
    )


def _decode_deep(encoded: tf.Tensor, has_alpha: tf.Tensor, settled: PixelRange | None) -> tf.Tensor:
    """As `ranges.of_file` chooses."""
    values = tf.cast(tf.io.decode_png(encoded, 4, tf.uint16), tf.float32)
    colour, alpha = values[..., :3], tf.where(has_alpha, values[..., 3:], WORDS.high)
    low, high = tf.reduce_min(colour), tf.reduce_max(colour)
    least, most = settled.bounds if settled else (1, 0)
    fits, own = (least <= low) & (high <= most), settled or WORDS
    refusal = (
        f"a 16-bit PNG file's values are not in this model's range of {own}; see --pixel_range"
    )
    is_clear = tf.Assert(fits | (high >= LEAST_16_BIT_PEAK) | (high == 0), [refusal])
    with tf.control_dependencies([is_clear]):
        ends = tf.where(fits, [float(own.low), float(own.high)], [0.0, float(WORDS.high)])
    scaled = tf.concat([(colour - ends[0]) / (ends[1] - ends[0]), alpha / WORDS.high], axis=2)
    return tf.saturate_cast(tf.round(255 * scaled), tf.uint8)


def _decode_other(encoded: tf.Tensor) -> tf.Tensor:
    is_gif = headers.holds(encoded, 0, b"GIF8")
    refusal = "a GIF file with transparency is not read; send it as PNG"
    is_clear = tf.Assert(~(is_gif & headers.gif_is_transparent(encoded)), [refusal])
    with tf.control_dependencies([is_clear]):
        frames = tf.cond(
            is_gif,
            lambda: tf.io.decode_gif(encoded),
            lambda: tf.io.decode_image(encoded, expand_animations=False)[None],
        )
    with tf.control_dependencies([tf.Assert(tf.shape(frames)[0] == 1, [_ONE_FRAME])]):
        return tf.identity(frames)[0]


def checked(files: tf.Tensor) -> tf.Tensor:
    """Passes on (N,) files, unless one is huge or animated, before any is decoded."""
    sizes = tf.map_fn(headers.stated_pixels, files, fn_output_signature=tf.float64)
    animated = tf.map_fn(headers.states_animation, files, fn_output_signature=tf.bool)
    is_still = tf.Assert(~tf.reduce_any(animated), [_ONE_FRAME])
    with tf.control_dependencies([refuse_huge(tf.reduce_max(sizes)), is_still]):
        return tf.identity(files)


def refuse_huge(pixels: tf.Tensor) -> tf.Operation:
    most = limits.MOST_PIXELS
    return tf.Assert(pixels <= most, [f"an image has more than {most:,} pixels"])
