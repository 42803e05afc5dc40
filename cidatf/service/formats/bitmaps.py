"""Decodes BMP files inside a graph. TensorFlow's own decoder ignores palettes."""

import tensorflow as tf

from cidatf.service.formats.headers import first_bytes, number

_PLAIN, _MASKED = 0, 3
_BGR_MASKS = (0xFF0000, 0xFF00, 0xFF)


def decode_bmp(encoded: tf.Tensor) -> tf.Tensor:
    """Uncompressed files of 1, 4, 8, 24 or 32 bits a pixel, as uint8 (height, width, 3 or 4)."""
    head = first_bytes(encoded, 1200)
    start, header, width, height, coding = tf.unstack(number(head, [10, 14, 18, 22, 30], 4))
    bits, masks = number(head, 28, 2), number(head, [54, 58, 62, 66], 4)
    is_masked = (coding == _MASKED) & (bits == 32) & tf.reduce_all(masks[:3] == _BGR_MASKS)
    is_plain = (coding == _PLAIN) & tf.reduce_any(bits == (1, 4, 8, 24, 32))
    refusal = "this BMP file is compressed, or of 16 bits a pixel or an old kind; send it as PNG"
    with tf.control_dependencies([tf.Assert((header >= 40) & (is_plain | is_masked), [refusal])]):
        data = tf.io.decode_raw(encoded, tf.uint8)
    # A negative height marks rows that run from the top.
    count, stride = tf.minimum(height, 2**32 - height), (width * bits + 31) // 32 * 4
    rows = tf.reshape(data[start : start + count * stride], [count, stride])
    rows = tf.cond(count == height, lambda: rows[::-1], lambda: rows)

    def by_palette() -> tf.Tensor:
        places = tf.range(width) * bits
        packed = tf.cast(tf.gather(rows, places // 8, axis=1), tf.int32)
        shifts, size = (tf.cast(value, tf.int32) for value in (8 - bits - places % 8, 2**bits))
        palette = tf.cast(tf.reshape(head[14 + header :][:1024], [256, 4]), tf.uint8)
        return tf.gather(palette[:, 2::-1], tf.bitwise.right_shift(packed, shifts) % size)

    def by_channel() -> tf.Tensor:
        pixels = tf.reshape(rows[:, : width * bits // 8], [count, width, bits // 8])
        has_alpha = is_masked & (header >= 56) & (masks[3] == 0xFF000000)
        return tf.gather(pixels, tf.constant([2, 1, 0, 3])[: tf.where(has_alpha, 4, 3)], axis=2)

    return tf.cond(bits <= 8, by_palette, by_channel)
