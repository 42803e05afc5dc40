"""Decodes image files inside a served graph, to the pixels that `data.files.decode` gives."""

import tensorflow as tf

_ORIENTATION_TAG = 0x0112
_EXIF_MARK = list(b"Exif\0\0")
_HEADER_BYTES = 8192


def decode(encoded: tf.Tensor) -> tf.Tensor:
    """Maps one JPEG, PNG, GIF, BMP or WebP file to upright uint8 (height, width, channels)."""
    is_png = tf.strings.substr(encoded, 0, 4) == b"\x89PNG"
    return tf.case(
        [
            (tf.io.is_jpeg(encoded), lambda: _decode_jpeg(encoded)),
            (is_png, lambda: tf.io.decode_png(encoded, channels=4)),
        ],
        default=lambda: tf.io.decode_image(encoded, expand_animations=False),
    )


def _decode_jpeg(encoded: tf.Tensor) -> tf.Tensor:
    image = tf.io.decode_jpeg(encoded, channels=3, dct_method="INTEGER_ACCURATE")
    orientation = _orientation(encoded)

    def among(*codes: int) -> tf.Tensor:
        return tf.reduce_any(orientation == codes)

    turned = tf.cond(among(5, 6, 7, 8), lambda: tf.transpose(image, [1, 0, 2]), lambda: image)
    return tf.reverse(turned, tf.boolean_mask([0, 1], [among(3, 4, 7, 8), among(2, 3, 6, 7)]))


def _orientation(encoded: tf.Tensor) -> tf.Tensor:
    """The EXIF orientation in a JPEG's first directory, or 0 if it states none."""
    header = tf.strings.substr(encoded, 0, _HEADER_BYTES)
    data = tf.cast(tf.io.decode_raw(header, tf.uint8, fixed_length=_HEADER_BYTES), tf.int64)
    marks = tf.reduce_all(tf.signal.frame(data, len(_EXIF_MARK), 1) == _EXIF_MARK, axis=1)
    start = tf.argmax(tf.cast(marks, tf.int32)) + len(_EXIF_MARK)

    def number(offsets: tf.Tensor, length: int) -> tf.Tensor:
        places = tf.expand_dims(start + offsets, -1) + tf.range(length, dtype=tf.int64)
        digits = tf.gather(data, tf.minimum(places, _HEADER_BYTES - 1))
        values = tf.constant([256**i for i in range(length)], tf.int64)
        little_endian = data[start] == ord("I")
        return tf.reduce_sum(digits * tf.where(little_endian, values, values[::-1]), axis=-1)

    directory = number(tf.constant(4, tf.int64), 4)
    entries = directory + 2 + 12 * tf.range(tf.minimum(number(directory, 2), 256))
    stated = tf.reduce_any(marks) & (number(entries, 2) == _ORIENTATION_TAG)
    return tf.reduce_sum(tf.boolean_mask(number(entries + 8, 2), stated)[:1])
